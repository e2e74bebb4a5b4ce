"""An output is whole or absent, and never destroys what it should not."""

import contextlib
import errno
import os
from unittest.mock import Mock

import numpy as np
import pytest
from full_disk import room_for
from permissions import mode, posix_only, usual_umask
from PIL import Image

from srcl._common.errors import describe_error
from srcl._common.output import atomic_path, atomic_write, check_outputs


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "result"
    path.write_bytes(b"old")
    return path


def test_an_interrupted_write_keeps_the_old_file_and_leaves_nothing_else(old):
    with pytest.raises(KeyboardInterrupt), atomic_write(old) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert contents(old.parent) == {"result": b"old"}
    with atomic_write(old) as file:
        file.write(b"new")
    assert contents(old.parent) == {"result": b"new"}


def hides_errors(file):
    with contextlib.suppress(OSError):
        file.write(bytes(10_000))
        file.flush()


@pytest.mark.parametrize("room", [0, 5_000, 9_999])
@pytest.mark.parametrize(
    "write",
    [
        lambda file: Image.new("L", (100, 100)).save(file, "BMP"),
        lambda file: np.save(file, np.zeros(10_000, np.uint8)),
        hides_errors,
    ],
)
def test_a_full_disk_is_an_error_whatever_the_writer_does(old, write, room):
    with (
        pytest.raises(OSError, match="result") as caught,
        room_for(room),
        atomic_write(old) as file,
    ):
        write(file)
    assert caught.value.errno == errno.EFBIG
    assert contents(old.parent) == {"result": b"old"}


def test_a_library_that_misses_a_short_write_to_a_name_is_caught(old):
    with pytest.raises(OSError, match="result"), room_for(500), atomic_path(old) as staged:
        descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT)
        assert os.write(descriptor, bytes(600)) == 500
        os.close(descriptor)
    assert contents(old.parent) == {"result": b"old"}


def test_files_written_beside_a_name_are_guarded_and_moved_too(old):
    def write(**options):
        with atomic_path(old.with_name("header"), **options) as staged:
            staged.write_bytes(b"new header")
            staged.with_name("result").write_bytes(b"new data")

    with pytest.raises(FileExistsError):
        write(overwrite=False)
    with pytest.raises(ValueError, match="is an input"):
        write(inputs=[old])
    assert contents(old.parent) == {"result": b"old"}
    write()
    assert contents(old.parent) == {"header": b"new header", "result": b"new data"}


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    path = tmp_path / "result"
    with pytest.raises(FileExistsError), atomic_write(path, overwrite=False) as file:
        file.write(b"ours")
        path.write_bytes(b"theirs")
    assert contents(tmp_path) == {"result": b"theirs"}


@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_file_that_windows_holds_is_named_and_kept(old, monkeypatch, is_read_only):
    if os.name != "nt":
        monkeypatch.setattr(os, "replace", Mock(side_effect=PermissionError))
    old.chmod(0o444 if is_read_only else 0o666)
    cause = "result: it is read-only, or open in another program"
    with old.open(), pytest.raises(PermissionError, match=cause), atomic_write(old) as file:
        file.write(b"new")
    assert contents(old.parent) == {"result": b"old"}


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_known_under_any_name(old, link, request):
    if link is os.symlink:
        request.getfixturevalue("symlinks")
    link(old, old.with_name("alias"))
    with pytest.raises(ValueError, match="is an input"):
        check_outputs([old.with_name("alias")], [None, old, "absent"], overwrite=True)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.csv", "A.CSV"], "the same path"),
        (["."], "it is a folder"),
        (["result/below/a.csv"], "is a file, not a folder"),
    ],
)
def test_outputs_that_cannot_be_written_are_refused(old, names, cause):
    with pytest.raises((ValueError, OSError), match=cause):
        check_outputs([old.parent / name for name in names], overwrite=True)


def test_python_is_told_the_argument_and_the_command_line_the_flag(old):
    with pytest.raises(FileExistsError, match="overwrite=True") as caught:
        check_outputs([old], overwrite=False)
    assert describe_error(caught.value).endswith("--overwrite replaces it.")


@posix_only
@pytest.mark.parametrize("writer", [atomic_write, atomic_path])
@pytest.mark.parametrize(
    ("folder", "file", "output", "expected"),
    [
        (0o755, 0o644, "new", 0o644),
        (0o755, 0o400, "new", 0o600),
        (0o755, 0o640, "new", 0o640),
        (0o750, 0o644, "new", 0o640),
        (0o700, 0o644, "new", 0o600),
        (0o700, 0o644, "in/new", 0o644),
        (0o755, 0o600, "result", 0o600),
    ],
)
def test_an_output_is_closed_to_whoever_cannot_read_its_input(
    old, writer, folder, file, output, expected
):
    source = old.parent / "in" / "scan"
    source.parent.mkdir()
    source.touch()
    for path, permissions in ((source, file), (source.parent, folder), (old, 0o666)):
        path.chmod(permissions)
    with usual_umask(), writer(old.parent / output, inputs=[source]) as staged:
        if writer is atomic_path:
            staged.touch()
    assert mode(old.parent / output) == expected


@posix_only
def test_another_group_than_the_inputs_may_not_read(old, monkeypatch):
    old.chmod(0o640)
    monkeypatch.setattr(os, "getegid", lambda: old.stat().st_gid + 1)
    with usual_umask(), atomic_write(old.with_name("new"), inputs=[old]):
        pass
    assert mode(old.with_name("new")) == 0o600
