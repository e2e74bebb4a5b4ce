"""Video, through PyAV."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import numpy as np

from srcl._common.decoder.video import ARRAY_FORMATS, Video, convert_frame, open_video
from srcl._common.extras import require

from .._geometry import Geometry, duration, length, rising
from .._stored import MAX_PLANE_PIXELS, Output, Plane, StoredScan, require_dtype

_LOSSLESS = {"uint8": ("gray", "bgr0"), "uint16": ("gray16le", "gbrp16le")}
_CONTAINERS = {".mkv": "matroska", ".avi": "avi", ".mp4": "mp4", ".mov": "mov", ".webm": "webm"}
# With B-frames, MP4 would give a loop of varying rate the wrong length.
_H264 = ("libx264", {"crf": "12", "preset": "fast", "bf": "0"})
_LOSSY = {
    "mp4": _H264,
    "mov": _H264,
    "webm": ("libvpx-vp9", {"crf": "12", "b": "0", "cpu-used": "4"}),
}
# FFV1 through PyAV loses the shape of a pixel, which these lossless codecs hold in their streams.
_EXACT = {"qp": "0", "bf": "0"}
_SHAPED = {
    "uint8": (("libx264", "gray", _EXACT), ("libx264rgb", "rgb24", _EXACT)),
    "uint16": (("png", "gray16be", {}), ("png", "rgb48be", {})),
}
_DEFAULT_FRAME_TIME = 1 / 30
_TICKS_PER_SECOND = 90_000
_LONGEST_FRAME = 3600  # Seconds. MP4 counts a frame's ticks in 31 bits.
# The matrices of ITU-T H.273, by their codes, under the names in PyAV. An untagged stream has 2.
_BT601 = 6
_MATRICES = {
    1: "ITU709",
    2: "ITU601",
    4: "FCC",
    5: "ITU601",
    6: "ITU601",
    7: "SMPTE240M",
    9: "BT2020",
}
_LIMITED_RANGE, _FULL_RANGE = 1, 2


def read(path: Path) -> StoredScan:
    video = open_video(lambda: path.open("rb"), MAX_PLANE_PIXELS)
    height = length(1 / (video.pixel_aspect or 1), None)
    geometry = Geometry(y=height, t=duration(video.frame_time))
    return StoredScan.of(
        video, geometry=geometry.timed(video.times or (), video.frame_time), header=video
    )


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    av = require("av", "av", "Writing video")
    name = _CONTAINERS[output.suffix]
    if name in _LOSSY and scan.dtype == np.uint16:
        raise ValueError(f"{output.suffix} cannot hold 16-bit pixels. Write .mkv or .avi instead.")
    require_dtype(scan, "Video", *_LOSSLESS)
    if name == "matroska" and scan.dtype == np.uint16 and _aspect(scan) != 1:
        raise ValueError(".mkv cannot hold 16-bit pixels that are not square. Write .avi instead.")
    if scan.channels not in (1, 3) or scan.depth > 1:
        raise ValueError("Video cannot hold transparency or volumes. Write TIFF instead.")
    array_format = ARRAY_FORMATS[scan.dtype.name][scan.channels == 3]
    rate, file = _frame_rate(scan, output.suffix), _DeferringFile(output.file)
    with av.open(file, "w", format=name) as container:
        stream = _add_stream(container, name, scan, rate)
        encoder = stream.codec_context
        options = _tag_colours(encoder, scan, name in _LOSSY) | {"width": encoder.width}
        tick = encoder.time_base
        seconds = scan.geometry.frame_edges(scan.n_frames, _DEFAULT_FRAME_TIME)
        edges = rising(np.rint(seconds / float(tick))).tolist()
        if name == "avi":  # It has no time stamps, only a constant rate.
            edges = list(range(len(edges)))
        lengths = dict(zip(edges, np.diff(edges).tolist(), strict=False))

        def encode(frame: Any) -> None:
            for packet in stream.encode(frame):
                packet.duration = lengths.get(packet.pts, 0)
                container.mux(packet)
            file.raise_failure()

        for plane, start in zip(planes, edges, strict=False):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(plane), format=array_format)
            frame = convert_frame(frame, encoder.pix_fmt, **options)
            frame.pts, frame.time_base = start, tick
            encode(frame)
        encode(None)
    file.raise_failure()


class _DeferringFile:
    """Keeps a failed write from PyAV, which would print a traceback for each one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._failure: OSError | None = None

    def write(self, data: bytes) -> int:
        self._attempt(self._file.write, data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._attempt(self._file.seek, offset, whence)
        return self.tell()

    def tell(self) -> int:
        return self._file.tell()

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _attempt(self, method: Any, *arguments: Any) -> None:
        try:
            method(*arguments)
        except OSError as error:
            self._failure = self._failure or error


def _frame_rate(scan: StoredScan, suffix: str) -> Fraction:
    seconds = scan.geometry.t.measured or _DEFAULT_FRAME_TIME
    # AVI is limited, and Matroska and WebM count in milliseconds.
    fastest = _TICKS_PER_SECOND if suffix in (".mp4", ".mov") else 1000
    if not 1 / fastest <= seconds <= _LONGEST_FRAME:
        raise ValueError(
            f"{suffix} cannot hold a rate of {1 / seconds:.6g} frames a second: it holds up to "
            f"{fastest:,}, and frames of up to an hour. Write TIFF or NRRD instead."
        )
    if seconds > 1:
        return 1 / Fraction(seconds).limit_denominator(1000)
    return Fraction(1 / seconds).limit_denominator(1001)  # NTSC's rates are in 1001ths.


def _aspect(scan: StoredScan) -> Fraction:
    return Fraction(scan.geometry.aspect).limit_denominator(100)


def _add_stream(container: Any, name: str, scan: StoredScan, rate: Fraction) -> Any:
    height, width = scan.shape[:2]
    aspect = _aspect(scan)
    if name == "webm":  # VP9 knows square pixels only, and PyAV cannot tell the container.
        width, aspect = max(round(width * aspect), 1), Fraction(1)
    if name in _LOSSY:
        codec, options = _LOSSY[name]
        # Every player knows 4:2:0, but it needs even sides.
        pixel_format = "yuv444p" if height % 2 or width % 2 else "yuv420p"
    elif aspect != 1:
        codec, pixel_format, options = _SHAPED[scan.dtype.name][scan.channels == 3]
    else:
        codec, pixel_format, options = "ffv1", _LOSSLESS[scan.dtype.name][scan.channels == 3], {}
    stream = container.add_stream(codec, rate=rate, options=dict(options))
    encoder = stream.codec_context
    encoder.height, encoder.width, encoder.pix_fmt = height, width, pixel_format
    encoder.thread_count = 1
    if aspect != 1:
        encoder.sample_aspect_ratio = aspect
    if pixel_format == "gray":
        encoder.color_range = _FULL_RANGE
    encoder.time_base = 1 / rate if name == "avi" else Fraction(1, _TICKS_PER_SECOND)
    return stream


def _tag_colours(encoder: Any, scan: StoredScan, is_yuv: bool) -> dict[str, Any]:
    """Tag the stream as its source was, and return the options that convert frames to match."""
    tags = dict(scan.header.colour_tags) if isinstance(scan.header, Video) else {}
    matrix, extent = tags.pop("colorspace", _BT601), tags.pop("color_range", 0) or _LIMITED_RANGE
    options = {}
    if is_yuv:
        matrix = matrix if matrix in _MATRICES else _BT601
        tags |= {"colorspace": matrix, "color_range": extent}
        options = {"dst_colorspace": _MATRICES[matrix], "dst_color_range": extent}
    for name, value in tags.items():
        setattr(encoder, name, value)
    return options
