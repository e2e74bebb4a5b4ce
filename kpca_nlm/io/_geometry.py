"""The one description of a scan's axes in space and time, which readers fill and writers honour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.float64]

MM_PER_INCH = 25.4
_MILLIMETRES = {
    **dict.fromkeys(("m", "meter", "metre"), 1e3),
    **dict.fromkeys(("dm", "decimeter", "decimetre"), 100.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("um", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
    **dict.fromkeys(("in", "inch", "inches"), MM_PER_INCH),
}
_SECONDS = {
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("us", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanosecond"), 1e-9),
    "ds": 0.1,
    "cs": 0.01,
}
# ImageJ writes the escape, and a Latin-1 header read as UTF-8 gives the surrogate.
_MICRO = ("\\u00b5", "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}", "\udcb5")


class Axis(NamedTuple):
    """The step from one sample to the next.

    With no unit the step is no measurement, but it still gives the shape of a pixel. A direction is
    a unit vector in DICOM's and ITK's space: to the patient's left, back and head.
    """

    step: float = 1.0
    unit: Literal["mm", "s"] | None = None
    direction: Vector | None = None

    @property
    def measured(self) -> float | None:
        return self.step if self.unit else None


UNKNOWN = Axis()


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """The axes to the next column (x), row (y), slice (z) and frame (t), and where they start."""

    x: Axis = UNKNOWN
    y: Axis = UNKNOWN
    z: Axis = UNKNOWN
    t: Axis = UNKNOWN
    origin: Vector | None = None  # The first voxel's centre, in millimetres.
    start: float = 0.0  # The first frame's time, in seconds.
    times: tuple[float, ...] | None = None  # Of each frame, from the first. `t` is then their mean.

    @property
    def steps(self) -> tuple[float, float, float]:
        return self.x.step, self.y.step, self.z.step

    @property
    def aspect(self) -> float:
        """A pixel's width over its height."""
        return self.x.step / self.y.step

    @property
    def has_z(self) -> bool:
        """Whether even a single plane lies in a space of three dimensions."""
        return self.z.direction is not None

    @property
    def directions(self) -> Vector:
        """A row for each of x, y and z. Those not known lie as ITK lays an image with no place."""
        pairs = zip((self.x, self.y, self.z), np.eye(3), strict=True)
        return np.array([own if axis.direction is None else axis.direction for axis, own in pairs])

    @property
    def uneven_times(self) -> tuple[float, ...] | None:
        """The frames' times, if one step cannot give them."""
        if self.times is None:
            return None
        even = np.arange(len(self.times)) * self.t.step
        return None if np.allclose(self.times, even, rtol=0, atol=self.t.step / 1e4) else self.times

    def placed(self, origin: ArrayLike, directions: ArrayLike) -> Self:
        """Add a place in space: the directions of x, y and, unless the scan is flat, z."""
        rows = zip("xyz", np.asarray(directions, float), strict=False)
        axes: Any = {name: getattr(self, name)._replace(direction=row) for name, row in rows}
        return replace(self, origin=np.asarray(origin, float), **axes)

    def timed(self, starts: Sequence[Any] | Vector, frame_time: float | None = None) -> Self:
        """Add the second at which each frame starts, unless these are not rising numbers."""
        seconds = numbers(starts, len(starts))
        if seconds is None or len(seconds) < 2 or np.diff(seconds).min() <= 0:
            return self
        times = seconds - seconds[0]
        step = duration(frame_time or times[-1] / (len(times) - 1))
        return replace(self, t=step, times=tuple(times.tolist()))

    def frame_edges(self, n_frames: int, default_frame_time: float) -> Vector:
        """Return the second at which each frame starts, and that at which the last one ends."""
        frame_time = self.t.measured or default_frame_time
        edges: Vector = np.arange(n_frames + 1, dtype=float) * frame_time
        if self.times:
            edges[:-1] = self.times
            if edges[-1] <= edges[-2]:
                edges[-1] = edges[-2] + frame_time
        return edges


def length(value: Any, unit: Any = "mm") -> Axis:
    """Return the axis with a header's step in space. A unit that is not known leaves it bare."""
    return _axis(value, millimetres_per(unit), "mm")


def duration(value: Any, unit: Any = "s") -> Axis:
    """Do for time what `length` does for space."""
    return _axis(value, seconds_per(unit), "s")


def millimetres_per(unit: Any) -> float | None:
    return _factor(unit, _MILLIMETRES)


def seconds_per(unit: Any) -> float | None:
    return _factor(unit, _SECONDS)


def rising(ticks: Vector, fewest: int = 1) -> NDArray[np.int64]:
    """Delay each time that comes under `fewest` ticks after the one before."""
    least = fewest * np.arange(len(ticks))
    return (np.maximum.accumulate(ticks - least) + least).astype(np.int64)


def positive(value: Any) -> float | None:
    """Return a header's length or time, or None where it is absent or means nothing."""
    number = numbers([value], 1)
    return float(number[0]) if number is not None and number[0] > 0 else None


def numbers(values: Any, count: int) -> Vector | None:
    """Return a header's list of numbers, or None where it is absent or malformed."""
    try:
        array = np.array(values, float)
    except (TypeError, ValueError):
        return None
    return array if array.shape == (count,) and np.isfinite(array).all() else None


def spelled(values: Any, separator: str = " ") -> str:
    """Write numbers for a text header, without the noise in their last binary digits."""
    return separator.join(f"{value + 0.0:.15g}" for value in values)


def _axis(value: Any, factor: float | None, unit: Literal["mm", "s"]) -> Axis:
    if not (step := positive(value)):
        return UNKNOWN
    return Axis(float(spelled([step * (factor or 1)])), unit if factor else None)


def _factor(unit: Any, factors: dict[str, float]) -> float | None:
    name = str(unit).strip().lower()
    for spelling in _MICRO:
        name = name.replace(spelling, "u")
    return factors.get(name) or factors.get(name.removesuffix("s") if len(name) > 2 else "")
