"""Chooses which build of the kernels runs."""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypedDict

try:
    from ._cpu import supported_isas
except ModuleNotFoundError as error:
    raise ImportError(
        f"srcl's kernels are not compiled in {os.path.dirname(os.path.dirname(__file__))}. "
        "If that is a source checkout, run `pip install -e .` in it, or start Python elsewhere."
    ) from error


class KernelInfo(TypedDict):
    isa: str
    available: list[str]


def _choose(available: list[str]) -> str:
    forced = os.environ.get("SRCL_ISA", "").strip().lower()
    if forced and forced not in available:
        raise ImportError(
            f"SRCL_ISA={forced!r} cannot run on this machine with this build; "
            f"choose from {', '.join(available)}."
        )
    return forced or available[-1]


def _built(isas: list[str]) -> list[str]:
    """A universal2 build, for one, has the baseline alone, whatever the CPU can run."""
    built = [isa for isa in isas if importlib.util.find_spec(f"srcl._core_{isa}")]
    if not built:
        raise ImportError(f"srcl's kernels were built for none of this CPU's {', '.join(isas)}.")
    return built


_available = _built(supported_isas())
_selected = _choose(_available)
_forwarded: list[tuple[dict[str, Any], str]] = []


def kernel_info() -> KernelInfo:
    """Report the instruction set in use, and those that are built and that this machine can run.

    The fastest is chosen at import, unless the environment variable ``SRCL_ISA`` names another.

    Returns
    -------
    dict
        ``"isa"`` is ``"baseline"`` (SSE2 or NEON), ``"avx2"`` or ``"avx512"``.
        ``"available"`` lists the choices, slowest first.

    Examples
    --------
    >>> import srcl
    >>> srcl.kernel_info()["available"][0]
    'baseline'
    """
    return {"isa": _selected, "available": list(_available)}


@functools.cache
def _load(package: str, isa: str) -> ModuleType:
    return importlib.import_module(f"{package}._core_{isa}")


def kernel_forwarder(package: str, names: dict[str, Any]) -> Callable[[str], Any]:
    """Make the ``__getattr__`` of a package's ``_core``. What it finds joins the module's names."""

    def forward(name: str) -> Any:
        found = names[name] = getattr(_load(package, _selected), name)
        _forwarded.append((names, name))
        return found

    return forward


def select(isa: str) -> None:
    """Switch to another build, as the tests do."""
    global _selected
    _selected = isa
    while _forwarded:
        names, name = _forwarded.pop()
        names.pop(name, None)
