import contextlib
import os
from pathlib import Path
from unittest import mock

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@contextlib.contextmanager
def usual_umask():
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


def mode(path):
    return Path(path).stat().st_mode & 0o777


def unlistable(name):
    """Refuse to list the folders of this name, which no permission does for root."""
    scandir = os.scandir

    def refusing(path):
        if not isinstance(path, int) and Path(path).name == name:
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    return mock.patch("os.scandir", refusing)
