import subprocess
import sys

import pytest
from PIL import Image
from scan_cases import screen

SLOW_TO_IMPORT = (
    "PIL.PdfImagePlugin SimpleITK asyncio av dask filelock h5py imagecodecs joblib matplotlib "
    "nibabel pydicom skimage sklearn tifffile tqdm"
)
COMMAND = """
import sys
from kpca_nlm.cli import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_one_picture_loads_no_heavy_library(tmp_path, suffix):
    source, output = tmp_path / f"scan.{suffix}", tmp_path / f"clean.{suffix}"
    Image.fromarray(screen().pixels).save(source)
    command = [sys.executable, "-c", COMMAND, "despeckle", source, "-o", output, "-qj1"]
    modules = subprocess.check_output(command, text=True).split()
    assert output.exists()
    assert not set(SLOW_TO_IMPORT.split()) & set(modules)
