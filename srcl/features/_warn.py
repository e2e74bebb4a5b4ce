"""Warnings that point at the user's own line, however deep in the package they arise."""

import inspect
import warnings


def warn_user(*messages: str) -> None:
    frame, level = inspect.currentframe(), 1
    # Decorators put a frame of contextlib between the user and a method.
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("srcl", "contextlib"):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, stacklevel=level)
