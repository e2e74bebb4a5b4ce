import contextlib
import signal
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import srcl
from srcl._runtime.isa import select

matplotlib.use("Agg")
# A shell starts background jobs with Ctrl-C ignored, which the tests of it would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "isa" in getattr(item, "fixturenames", ()):
            item.add_marker("kernel")


@pytest.fixture(params=srcl.kernel_info()["available"])
def isa(request):
    """Run the test once on each instruction set of this machine."""
    before = srcl.kernel_info()["isa"]
    select(request.param)
    yield request.param
    select(before)


@pytest.fixture(scope="session")
def shared():
    """The folder of evaluation data beside the checkout, which is optional."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the evaluation data is absent")
    return folder


@pytest.fixture
def symlinks(tmp_path_factory):
    """Skip where none can be made: Windows asks for a privilege, and Wine makes none."""
    link = tmp_path_factory.mktemp("symlinks") / "link"
    with contextlib.suppress(OSError):
        link.symlink_to("target")
    if not link.is_symlink():
        pytest.skip("symbolic links cannot be made")
