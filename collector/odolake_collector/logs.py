"""The long-running commands' log. It names tenants, and never a device, a VIN or a place."""

import logging


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("odolake_collector").setLevel(logging.INFO)
