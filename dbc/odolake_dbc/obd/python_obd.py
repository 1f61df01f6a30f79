"""The one module that imports python-OBD, which is GPL-2.0, and only when it is called."""


def code_text(code: str) -> str | None:
    from obd.codes import DTC

    text: str | None = DTC.get(code)
    return text
