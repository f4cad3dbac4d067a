"""Reads a key that is to go into a request's header."""

import os


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ValueError(f"it needs a key; set {variable} where the worker runs")
    # An HTTP client would refuse the header, with an error that quotes it.
    if not (key.isascii() and key.isprintable()):
        raise ValueError(f"{variable} holds a character that no key has; set it to the key alone")
    return key
