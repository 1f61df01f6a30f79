"""Answers that say no, each with one sentence in `detail`."""

from fastapi import HTTPException


def bad_filter(name: str, problem: str) -> HTTPException:
    return HTTPException(422, f"`{name}`: {problem}")


def too_large(what: str, remedy: str) -> HTTPException:
    return HTTPException(422, f"the range is too large: {what}; {remedy}")


def forbidden(why: str) -> HTTPException:
    return HTTPException(403, why)


def not_found(what: str) -> HTTPException:
    return HTTPException(404, f"no such {what}")
