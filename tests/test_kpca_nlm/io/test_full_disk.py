"""Every format is written with the disk full at several points, and the old file must stay."""

import errno
from contextlib import contextmanager

import numpy as np
import pytest
from scan_cases import dicom, save, speckle

from kpca_nlm.io import read_scan, write_scan
from kpca_nlm.io._formats import SUFFIXES

resource = pytest.importorskip("resource")
STILLS = (".png", ".jpg", ".jpeg", ".jfif", ".bmp")


@contextmanager
def room_for(n_bytes):
    """Python ignores SIGXFSZ, so a write past this limit is cut short as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [*SUFFIXES, pytest.param("", id="series")])
def test_a_full_disk_gives_its_error_and_leaves_the_old_files(tmp_path, capsys, suffix):
    pixels = speckle((3, 96, 128))
    (inputs := tmp_path / "in").mkdir()
    (outputs := tmp_path / "out").mkdir()
    if suffix:
        source = save(dicom(pixels[0] if suffix in STILLS else pixels), inputs / "a.dcm")
    else:
        source = [save(dicom(p, SliceLocation=z), inputs / f"{z}") for z, p in enumerate(pixels)]
    scan, output = read_scan(source), outputs / f"a{suffix}"
    frames = np.stack(list(scan.frames()))
    write_scan(output, frames, like=scan)
    before = contents(outputs)
    size = max(path.stat().st_size for path in before if path.is_file())
    # A new DICOM UID may be two bytes shorter.
    for room in (0, 100, size // 2, size - 500, size - 8):
        with pytest.raises(OSError) as failure, room_for(room):
            write_scan(output, frames, like=scan, overwrite=True)
        assert failure.value.errno == errno.EFBIG
        assert str(output) in str(failure.value)
        assert contents(outputs) == before
    assert capsys.readouterr().err == ""
