"""`despeckle` and `Despeckler`: their arguments, checks and warnings."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpca_nlm._arrays.blocks import Blocks
from kpca_nlm._arrays.stack import Stack, is_chunked
from kpca_nlm._removed import ANATOMY_LIMIT, sample_slices, share_removed
from kpca_nlm.despeckling._plan import Calibration, Plan
from kpca_nlm.despeckling._windows import filter_chunks, filter_stack
from kpca_nlm.speckle import _SCALES, Speckle, _measure
from srcl._common.checks import (
    check_choice,
    check_image,
    check_integer,
    check_number,
    check_per_axis,
    largest_value,
    result_dtype,
)
from srcl._runtime import effective_n_jobs, one_blas_thread

_STRONGEST = 100.0
_LARGEST_FRAME_RADIUS = 3
_CHECKED_SIDE = 1280
_SMALLEST_COLOUR_SIDE = 32


def despeckle(
    image: ArrayLike,
    *,
    strength: float = 1.0,
    scale: str = "auto",
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    frame_axis: int | None = None,
    frame_radius: int = 0,
    out: NDArray[Any] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Remove the speckle from an ultrasound scan, with no tuning.

    A small neural network, trained on generated speckle alone, makes a first estimate of each
    frame or slice, and point echoes that speckle cannot explain are put back. Kernel PCA non-local
    means then averages that estimate, also across slices and, on request, frames. Flat areas, such
    as a black surround, are left as they are. For a filter with nothing learned in it, use
    `denoise_kpca_nlm` or `denoise_obnlm`.

    Parameters
    ----------
    image : array_like or dask.array.Array
        A grey image or volume in any units, or with ``frame_axis`` a loop of either.
        Complex (IQ) data are replaced by their magnitude.
    strength : float, default=1.0
        0.5 keeps some texture, 2 smooths more, and 0 changes nothing. At most 100.
    scale : {"auto", "bmode", "envelope"}, default="auto"
        Whether the image is compressed for display, or is the linear envelope.
    mask : array_like of bool, optional
        The pixels to filter, in the shape of the image or of one frame. The others come back
        unchanged, affect nothing, and may be NaN. `find_tissue` gives one for a scanner's screen.
    spacing : sequence of float, optional
        The distance between pixels along each spatial axis, in any one unit.
    frame_axis : int, optional
        The axis along which frames lie. All frames share one setting, so a loop does not flicker.
    frame_radius : int, default=0
        Also search this many frames before and after each 2-D frame, up to 3.
    out : ndarray, optional
        Where to write, which may be ``image`` or a memory map. Integers are rounded and clipped.
    n_jobs : int, optional
        Threads: None is one, and -1 all cores. The result does not depend on it.

    Returns
    -------
    ndarray or dask.array.Array
        ``out``, or an array of the image's shape and units: float64 for float64 input, else
        float32. A Dask array is sampled at once, and gives a lazy Dask array.

    Warns
    -----
    UserWarning
        If `metrics.anatomy_removed` is over `metrics.ANATOMY_LIMIT`. A lazy result is not checked.

    See Also
    --------
    Despeckler : The same in two steps, for live video.

    Notes
    -----
    This is the project's own design, and follows no one paper. The page on despeckling methods
    describes its steps, and the scenes that the network learned from.

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import despeckle, simulate
    >>> noisy, truth = simulate.bmode(simulate.cyst_phantom().echogenicity, random_state=0)
    >>> bool(np.std(despeckle(noisy) - truth) < np.std(noisy - truth) / 3)
    True
    """
    effective_n_jobs(n_jobs)
    image, scale = _magnitude(image, scale)
    stack = Stack.of(image, mask, frame_axis, spacing)
    _check_grey(stack, spacing)
    _check_out(out, stack)
    fitted = _fit(stack, strength, scale, spacing, frame_radius)
    if fitted.frame_radius and frame_axis is None:
        raise ValueError("frame_radius needs a loop of 2-D frames, and its frame_axis.")
    return _apply_and_check(stack, fitted.plan(stack), out, n_jobs)


class Despeckler:
    """`despeckle` in two steps: measure the speckle once, then filter frames as they come.

    Parameters
    ----------
    strength, scale, spacing, frame_radius, n_jobs
        As for `despeckle`. All but ``n_jobs`` take effect at `fit`. ``frame_radius`` searches the
        frames of one call of `transform`. To stream a loop, pass runs of frames with that many
        extra at each end, and drop those from the result.

    Attributes
    ----------
    speckle_ : Speckle
        What `fit` measured.

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import Despeckler, simulate
    >>> scene = simulate.cyst_phantom((128, 128)).echogenicity
    >>> frames = [simulate.bmode(scene, random_state=seed).noisy for seed in range(3)]
    >>> despeckler = Despeckler().fit(frames[:2])
    >>> despeckler.transform(frames[2]).shape
    (128, 128)
    """

    speckle_: Speckle

    def __init__(
        self,
        *,
        strength: float = 1.0,
        scale: str = "auto",
        spacing: ArrayLike | None = None,
        frame_radius: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.strength = strength
        self.scale = scale
        self.spacing = spacing
        self.frame_radius = frame_radius
        self.n_jobs = n_jobs

    def fit(self, frames: ArrayLike, mask: ArrayLike | None = None) -> Despeckler:
        """Measure the speckle.

        Parameters
        ----------
        frames : array_like
            One 2-D frame, or a sequence of 2-D frames or of volumes. With three values of
            ``spacing``, a 3-D array is one volume.
        mask : array_like of bool, optional
            Where to measure, in the shape of ``frames`` or of one frame. It is not kept.

        Returns
        -------
        Despeckler
            This object.
        """
        self._fit_quietly(frames, mask)
        if self.speckle_.level == 0:
            warnings.warn(
                "These frames show no speckle, so transform will change nothing.", stacklevel=2
            )
        return self

    def _fit_quietly(self, frames: ArrayLike, mask: ArrayLike | None = None) -> Despeckler:
        """`fit` without its warning, for callers on threads, where warnings cannot be caught."""
        effective_n_jobs(self.n_jobs)
        array, scale = _magnitude(
            list(frames) if isinstance(frames, Iterator) else frames, self.scale
        )
        array = _as_frames(array, (2, 3, 4))
        ndim = 3 if array.ndim == 4 or np.asarray(self.spacing).shape == (3,) else 2
        stack = Stack.of(array, mask, _frame_axis(array, ndim), self.spacing)
        _refuse_colour(stack, self.spacing)
        self._fitted = _fit(stack, self.strength, scale, self.spacing, self.frame_radius)
        self.speckle_ = self._fitted.speckle
        return self

    def transform(
        self, frame: ArrayLike, mask: ArrayLike | None = None, *, out: NDArray[Any] | None = None
    ) -> Any:
        """Filter a frame, or a sequence of them, in the units that `fit` saw.

        This does not check what it removed; `metrics.anatomy_removed` does.

        Parameters
        ----------
        frame : array_like or dask.array.Array
            A frame of any size, with as many axes as those that `fit` saw, or a sequence of them.
        mask, out : ndarray, optional
            As for `despeckle`.

        Returns
        -------
        ndarray or dask.array.Array
            As for `despeckle`.
        """
        if not hasattr(self, "speckle_"):
            raise ValueError("This Despeckler is not fitted yet; call fit first.")
        ndim = len(self.speckle_.grain)
        array = _as_frames(_magnitude(frame, self.scale)[0], (ndim, ndim + 1))
        stack = Stack.of(array, mask, _frame_axis(array, ndim), self._fitted.spacing)
        _refuse_colour(stack, self.spacing)
        _check_out(out, stack)
        plan = self._fitted.plan(stack)
        if plan and np.abs(plan.levels.range).max() > largest_value(array.dtype):
            raise ValueError(f"The values that fit saw are too large for {array.dtype} frames.")
        return _apply(stack, plan, out, self.n_jobs)


class _Fitted(NamedTuple):
    """The checked arguments, and what a sample of the scan showed."""

    strength: float
    spacing: tuple[float, ...]
    frame_radius: int
    speckle: Speckle
    calibration: Calibration | None

    def plan(self, stack: Stack) -> Plan | None:
        """Return None if nothing is to change."""
        if self.calibration is None:
            return None
        return Plan.of(self.calibration, stack, self.strength, self.spacing, self.frame_radius)


@one_blas_thread()
def _fit(
    stack: Stack, strength: float, scale: str, spacing: ArrayLike | None, frame_radius: int
) -> _Fitted:
    strength = check_number(strength, "strength", maximum=_STRONGEST)
    check_choice(scale, "scale", _SCALES)
    steps = check_per_axis(1 if spacing is None else spacing, "spacing", stack.ndim)
    frame_radius = check_integer(frame_radius, "frame_radius", maximum=_LARGEST_FRAME_RADIUS)
    if frame_radius and stack.ndim != 2:
        raise ValueError("frame_radius needs a loop of 2-D frames, and its frame_axis.")
    blocks = Blocks(stack.sample())
    speckle = _measure(blocks, stack, scale)
    calibration = Calibration.of(blocks, speckle) if speckle.level and strength else None
    return _Fitted(strength, steps, frame_radius, speckle, calibration)


def _apply_and_check(
    stack: Stack, plan: Plan | None, out: NDArray[Any] | None, n_jobs: int | None
) -> Any:
    """`_apply`, with a warning if anatomy was removed from some slices of the stack."""
    if plan is None or is_chunked(stack.pixels):
        return _apply(stack, plan, out, n_jobs)
    n_frames, depth, height, width = stack.pixels.shape
    frames, slices = np.divmod(sample_slices(n_frames * depth, height, width), depth)
    rows, columns = (
        slice(max(n - _CHECKED_SIDE, 0) // 2, (n + _CHECKED_SIDE) // 2) for n in (height, width)
    )
    checked = frames, slices, rows, columns
    before = stack.pixels[checked]
    region = (
        np.ones(before.shape, bool)
        if stack.mask is None
        else np.array([stack.mask[*at, rows, columns] for at in zip(frames, slices, strict=True)])
    )
    result = _apply(stack, plan, out, n_jobs)
    share = share_removed(before, stack.arrange(np.asarray(result))[checked], region)
    if share > ANATOMY_LIMIT:
        warnings.warn(
            f"What was removed holds anatomy (anatomy_removed is {share:.2f}, over the limit of "
            f"{ANATOMY_LIMIT}). Look at the difference, and try a lower strength.",
            stacklevel=3,
        )
    return result


def _magnitude(image: Any, scale: str) -> tuple[Any, str]:
    """Complex (IQ) data stand for their magnitude, which is an envelope."""
    array = image if is_chunked(image) else np.asanyarray(image)
    if array.dtype.kind != "c":
        return array, scale
    return abs(array), "envelope" if isinstance(scale, str) and scale == "auto" else scale


def _apply(stack: Stack, plan: Plan | None, out: NDArray[Any] | None, n_jobs: int | None) -> Any:
    if is_chunked(stack.pixels):
        return stack.restore(filter_chunks(stack, plan, n_jobs))
    if out is None:
        out = np.empty(stack.restore(stack.pixels).shape, result_dtype(stack.pixels.dtype))
    filter_stack(stack, plan, stack.arrange(np.asarray(out)), n_jobs)
    return out


def _as_frames(frames: Any, ndim: tuple[int, ...]) -> Any:
    return frames if is_chunked(frames) else check_image(frames, ndim=ndim, name="frames")


def _frame_axis(array: Any, ndim: int) -> int | None:
    """Frames lie along the first axis, but (rows, columns, 1) is one frame with one channel."""
    if array.ndim <= ndim:
        return None
    return -1 if array.ndim == 3 and array.shape[-1] == 1 else 0


def _check_grey(stack: Stack, spacing: ArrayLike | None) -> None:
    _refuse_colour(stack, spacing)
    shape = stack.restore(stack.pixels).shape
    channels_first = stack.frame_axis is None and stack.ndim == 3 and shape[0] in (3, 4)
    if channels_first and min(shape[1:]) >= _SMALLEST_COLOUR_SIDE and np.asarray(spacing).size < 3:
        warnings.warn(
            f"An image of shape {shape} may be colour, but is filtered as a volume. Convert colour "
            "to grey first. If it is a volume, give its spacing; if a loop, frame_axis=0.",
            stacklevel=3,
        )


def _refuse_colour(stack: Stack, spacing: ArrayLike | None) -> None:
    shape = stack.restore(stack.pixels).shape
    channels_last = (
        len(shape) > 2 and shape[-1] in (3, 4) and min(shape[-3:-1]) >= _SMALLEST_COLOUR_SIDE
    )
    if channels_last and stack.frame_axis != len(shape) - 1 and np.asarray(spacing).size < 3:
        raise ValueError(
            f"An image of shape {shape} looks like colour; convert it to grey first. "
            "If it is a volume, give its spacing; if a loop, frame_axis=-1."
        )


def _check_out(out: NDArray[Any] | None, stack: Stack) -> None:
    if out is None:
        return
    if is_chunked(stack.pixels):
        raise ValueError("out cannot be used with a Dask array; store the result instead.")
    if not isinstance(out, np.ndarray) or out.dtype.kind not in "iuf":
        raise TypeError("out must be a NumPy array of floats or integers.")
    if out.shape != (shape := stack.restore(stack.pixels).shape):
        raise ValueError(f"out must have the image's shape, {shape}, got {out.shape}.")
    if not out.flags.writeable:
        raise ValueError("out is read-only.")
