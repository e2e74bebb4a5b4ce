"""The ``srcl`` command."""

from srcl.cli._commands import main

__all__ = ["main"]
