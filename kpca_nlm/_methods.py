"""The one table of filters, which files, the commands and the viewer all choose from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl._common.checks import check_choice, check_integer, check_number

from . import classic
from .despeckling import Despeckler
from .filters import kernel_pca, nl_means, obnlm
from .speckle import estimate_speckle

Image = NDArray[Any]
Mask = NDArray[np.bool_]
Filter = Callable[[Image, Mask], Image]

STRONGEST = 100.0
LARGEST_FRAME_RADIUS = 3


@dataclass(frozen=True)
class Setting:
    """An argument of a filter that users may set. The filter itself checks its range."""

    name: str
    type: type
    help: str
    choices: tuple[str, ...] = ()
    default: str | int | None = None  # None leaves it to the filter.


@dataclass(frozen=True)
class Method:
    """A filter as users choose it."""

    name: str
    title: str
    settings: tuple[Setting, ...]

    def takes(self, name: str) -> bool:
        return any(setting.name == name for setting in self.settings)

    def check(self, strength: float, settings: Mapping[str, Any]) -> None:
        """Refuse a strength out of range, or a setting that this filter does not have."""
        check_number(strength, "strength", maximum=STRONGEST)
        names = [setting.name for setting in self.settings]
        for name in sorted(settings.keys() - names):
            raise ValueError(
                f"The method {self.name!r} has no setting {name}. It has: {', '.join(names)}."
            )
        check_integer(settings.get("frame_radius", 0), "frame_radius", maximum=LARGEST_FRAME_RADIUS)

    def fit(
        self,
        samples: Sequence[Image],
        masks: Sequence[Mask],
        *,
        strength: float = 1.0,
        spacing: Sequence[float] | None = None,
        n_jobs: int | None = None,
        **settings: Any,
    ) -> Filter:
        """Return ``filter(frame, mask)``, with one setting for all frames like the `samples`.

        A frame is a 2-D picture or a volume. Pixels outside its mask come back unchanged.
        With the setting ``frame_radius``, the filter takes a run of frames and their masks.
        """
        raise NotImplementedError


class Automatic(Method):
    """`despeckle`, which takes the mask, the spacing and the strength itself."""

    def fit(self, samples: Sequence[Image], masks: Sequence[Mask], **options: Any) -> Filter:
        return Despeckler(**options)._fit_quietly(_stacked(samples), _stacked(masks)).transform


@dataclass(frozen=True)
class Published(Method):
    """A filter with no mask of its own, which runs on the whole frame.

    `function` takes an image and the settings. A strength multiplies its argument `scaled`, whose
    usual value is ``default(image, mask, settings)``.
    """

    function: Callable[..., Image]
    scaled: str
    default: Callable[[Image, Mask, dict[str, Any]], float]
    has_threads: bool = False

    def fit(
        self,
        samples: Sequence[Image],
        masks: Sequence[Mask],
        *,
        strength: float = 1.0,
        spacing: Sequence[float] | None = None,
        n_jobs: int | None = None,
        **settings: Any,
    ) -> Filter:
        usual = settings.get(self.scaled)
        if usual is None:
            usual = median_low(
                self.default(_finite(sample, mask), mask, settings)
                for sample, mask in zip(samples, masks, strict=True)
            )
        elif not usual > 0:
            raise ValueError(f"{self.scaled} must be greater than 0, got {usual}.")
        is_count = any(each.name == self.scaled and each.type is int for each in self.settings)
        value = round(usual * strength) if is_count else usual * strength
        options = settings | {self.scaled: value} | ({"n_jobs": n_jobs} if self.has_threads else {})

        def apply(frame: Image, mask: Mask) -> Image:
            if value == 0:
                return frame
            return np.where(mask, self.function(_finite(frame, mask), **options), frame)

        return apply


def _stacked(arrays: Sequence[Image]) -> Image:
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)  # A volume is not copied.


def _finite(frame: Image, mask: Mask) -> Image:
    """Show as black the NaN that may lie outside the mask."""
    unknown = ~(np.isfinite(frame) | mask)
    return np.where(unknown, frame[~unknown].min(), frame) if unknown.any() else frame


def _from_image(function: Callable[..., float], *names: str) -> Callable[..., float]:
    """A default that depends on the image, and on the settings with these names."""
    return lambda image, _mask, settings: function(
        image, **{name: settings[name] for name in names if name in settings}
    )


def _nl_means_h(image: Image, mask: Mask, _settings: dict[str, Any]) -> float:
    """scikit-image advises a little under the noise's standard deviation."""
    return 0.9 * estimate_speckle(image, mask=mask).level


_SCALE = Setting(
    "scale",
    str,
    "Whether the values are a log-compressed picture or a linear envelope.",
    ("auto", "bmode", "envelope"),
    default="auto",
)
_PATCHES = (
    Setting("patch_size", int, "The side of a patch in pixels, odd."),
    Setting("patch_distance", int, "How far to search, in pixels."),
    Setting("h", float, "How unlike two patches may be; larger smooths more."),
)
_KPCA = (
    Setting("n_components", int, "How many principal components to compare."),
    Setting("kernel", str, "The kernel between patches.", ("rbf", "polynomial", "linear")),
    Setting(
        "basis",
        str,
        "Fit the components once for the frame, or for each search window, which is slow.",
        ("shared", "window"),
    ),
)
_DISTANCE = Setting(
    "distance",
    str,
    "The patch distance: pearson as in the paper, or symmetric as in its program.",
    ("pearson", "symmetric"),
)
_NOISE = Setting("noise", float, "The speckle's spread over its mean; larger smooths more.")
_WINDOW = (Setting("size", int, "The side of the window in pixels, odd."), _NOISE)
_STEPS = Setting("n_iterations", int, "The number of steps; more smooths more.")
_FRAME_RADIUS = Setting(
    "frame_radius", int, "In a loop, also search this many frames before and after each.", default=0
)
_USUAL_NOISE = _from_image(classic.default_noise, "size")

_TABLE = (
    Automatic("auto", "a neural network guided by the speckle's level", (_SCALE, _FRAME_RADIUS)),
    Published(
        "kpca",
        "kernel PCA non-local means",
        (*_PATCHES, *_KPCA),
        kernel_pca.denoise_kpca_nlm,
        scaled="h",
        default=_from_image(kernel_pca.default_h, "patch_size", "n_components"),
        has_threads=True,
    ),
    Published(
        "obnlm",
        "optimised Bayesian non-local means",
        (*_PATCHES, _DISTANCE),
        obnlm.denoise_obnlm,
        scaled="h",
        default=_from_image(obnlm.default_h, "patch_size"),
        has_threads=True,
    ),
    Published(
        "nlm",
        "non-local means",
        _PATCHES,
        partial(nl_means.denoise_nl_means, preserve_range=True),
        scaled="h",
        default=_nl_means_h,
        has_threads=True,
    ),
    Published("lee", "Lee's filter", _WINDOW, classic.lee, "noise", _USUAL_NOISE),
    Published("kuan", "Kuan's filter", _WINDOW, classic.kuan, "noise", _USUAL_NOISE),
    Published("frost", "Frost's filter", _WINDOW, classic.frost, "noise", _USUAL_NOISE),
    Published("gamma-map", "Gamma MAP", _WINDOW, classic.gamma_map, "noise", _USUAL_NOISE),
    Published(
        "srad",
        "speckle reducing anisotropic diffusion",
        (_STEPS,),
        classic.srad,
        scaled="n_iterations",
        default=lambda *_: classic.SRAD_ITERATIONS,
    ),
    Published(
        "wavelet",
        "homomorphic wavelet shrinkage",
        (_NOISE,),
        classic.homomorphic_wavelet,
        scaled="noise",
        default=_from_image(classic.default_log_noise),
    ),
)
METHODS = {method.name: method for method in _TABLE}
SETTINGS = {setting.name: setting for method in _TABLE for setting in method.settings}


def find_method(name: str) -> Method:
    return METHODS[check_choice(name, "method", list(METHODS))]
