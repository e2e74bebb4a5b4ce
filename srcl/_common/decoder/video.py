"""Video, through PyAV: files, and the streams that DICOM wraps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from srcl._common.extras import require
from srcl._runtime import checkpoint

from .stored import Plane, StoredImage, UnreadableError, check_size, cut_short, swaps_axes, upright

ARRAY_FORMATS = {"uint8": ("gray", "rgb24"), "uint16": ("gray16le", "rgb48le")}

# Left to guess, FFmpeg would also follow playlists to other files and hosts.
_DEMUXERS = "matroska,webm,avi,mp4,mov,mpegts,mpeg,mpegvideo,h264,hevc"
_EBML_SIGNATURE = b"\x1a\x45\xdf\xa3"
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


@dataclass(frozen=True, kw_only=True)
class Video(StoredImage):
    times: tuple[float, ...] | None  # Seconds from the first frame, if they rise.
    frame_time: float | None  # The mean, so that the frames together last as long as the video.
    pixel_aspect: float | None  # Width over height, upright.
    colour_tags: dict[str, int]  # Under the names that PyAV's frames and encoders give them.


def open_video(open_file: Callable[[], IO[bytes]], max_pixels: int) -> Video:
    """Open the video in a file, and decode it once, since headers often miscount the frames."""
    with open_file() as file:
        size = file.seek(0, 2)
        is_cut = _declared_size(file) > size
    with _opened(open_file) as stream:
        decoder, container = stream.codec_context, stream.container
        if decoder is None:
            raise UnreadableError("The video's codec is not among those that PyAV can decode.")
        check_size(decoder.height or 1, decoder.width or 1, max_pixels, max(stream.frames, 1))
        rate = float(stream.average_rate or stream.guessed_rate or 0)
        seconds = _stated_seconds(stream)
        if is_cut or any(entry.pos + entry.size > size for entry in stream.index_entries):
            n_whole = sum(p.size > 0 and not p.is_corrupt for p in container.demux(stream))
            stated = (container.duration or 0) / 1e6 * rate
            raise cut_short(n_whole, stream.frames or round(stated))
        first, times, last_length, n_flawed = _survey(stream, max_pixels)
        aspect = stream.sample_aspect_ratio or decoder.sample_aspect_ratio
        warnings = ["The sound track is left out."] if container.streams.audio else []
    if n_flawed:
        warnings.append(f"{n_flawed:,} of the {len(times):,} frames were decoded with errors.")
    dtype = np.dtype(np.uint16 if first.format.components[0].bits > 8 else np.uint8)
    array_format = ARRAY_FORMATS[dtype.name][not first.format.name.startswith("gray")]
    orientation = _orientation(first)

    def to_plane(frame: Any) -> Plane:
        return upright(convert_frame(frame, array_format).to_ndarray(), orientation)

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        wanted = set(indices)
        with _opened(open_file) as stream:
            frames = stream.container.decode(stream)
            for index, frame in zip(range(indices[-1] + 1), frames, strict=False):
                if index in wanted:
                    yield to_plane(frame)

    tags = ["color_primaries", "color_trc"]
    if first.format.name.startswith(("yuv", "nv")):
        tags += ["colorspace", "color_range"]
    starts = _from_start(times)
    return Video(
        shape=to_plane(first).shape,
        dtype=dtype,
        read=planes,
        n_planes=len(times),
        warnings=tuple(warnings),
        times=starts,
        frame_time=_mean_frame_time(starts, rate, seconds, last_length),
        pixel_aspect=float(aspect) ** (-1 if swaps_axes(orientation) else 1) if aspect else None,
        colour_tags={name: int(getattr(first, name)) for name in tags},
    )


def convert_frame(frame: Any, pixel_format: str, **options: Any) -> Any:
    """Return a PyAV frame in another pixel format."""
    flags = require("av.video.reformatter", "av", "Video").Interpolation
    # Without these flags the scaler's rounding gives grey a green cast.
    exact = flags.BILINEAR | flags.ACCURATE_RND | flags.FULL_CHR_H_INT
    return frame.reformat(format=pixel_format, interpolation=exact, threads=1, **options)


@contextmanager
def _opened(open_file: Callable[[], IO[bytes]]) -> Iterator[Any]:
    av = require("av", "av", "Reading video")
    # PyAV 18 fails on a title that is not UTF-8 unless told otherwise. PyAV 19 has no such option.
    lenient = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    with open_file() as file:
        try:
            container = av.open(file, container_options={"format_whitelist": _DEMUXERS}, **lenient)
        except av.FFmpegError as error:
            raise UnreadableError(
                "The file is not MP4, MOV, MKV, WebM or AVI, or is cut short before its index."
            ) from error
        with container:
            if not container.streams.video:
                raise UnreadableError("The file has no video stream, or is cut short in its index.")
            yield container.streams.video[0]


def _declared_size(file: IO[bytes]) -> int:
    """Return the length that an AVI or Matroska file claims, or 0. FFmpeg just stops at a cut."""
    file.seek(0)
    head, end = file.read(256), 0
    if head.startswith(_EBML_SIGNATURE) and _MATROSKA_SEGMENT in head[:-12]:
        start = head.index(_MATROSKA_SEGMENT) + 4
        width = 9 - head[start].bit_length()  # The leading zeros count the bytes that follow.
        unknown = 2 ** (7 * width) - 1  # A live recording's length is all ones.
        length = int.from_bytes(head[start : start + width]) & unknown
        return 0 if length == unknown else start + width + length
    while head.startswith(b"RIFF"):  # A long AVI is several such chunks.
        length = int.from_bytes(head[4:8], "little")
        if length in (0, 2**32 - 1):  # Written to a pipe, so never filled in.
            return 0
        end += end % 2 + 8 + length
        file.seek(end + end % 2)
        head = file.read(8)
    return end


def _survey(stream: Any, max_pixels: int) -> tuple[Any, list[Any], float, int]:
    """Return the first frame, each frame's time, the last's length, and how many had errors."""
    first, times, n_flawed = None, [], 0
    for frame in stream.container.decode(stream):
        checkpoint()
        first = first or frame
        if (frame.height, frame.width) != (first.height, first.width):
            raise UnreadableError("The frames of the video differ in size.")
        times.append(frame.time)
        n_flawed += frame.is_corrupt
        check_size(frame.height, frame.width, max_pixels, len(times))
    if first is None:
        raise UnreadableError("The video has no frames.")
    return first, times, float((frame.duration or 0) * stream.time_base), n_flawed


def _stated_seconds(stream: Any) -> float:
    if stream.duration:
        return float(stream.duration * stream.time_base)
    container = stream.container
    is_its_own = len(container.streams) == 1 and not container.start_time
    return (container.duration or 0) / 1e6 if is_its_own else 0.0


def _from_start(times: list[Any]) -> tuple[float, ...] | None:
    if None in times or np.any(np.diff(times) <= 0):
        return None
    return tuple(time - times[0] for time in times)


def _mean_frame_time(
    times: tuple[float, ...] | None, rate: float, seconds: float, last_length: float
) -> float | None:
    stated = 1 / rate if rate else None
    if times is None:
        return stated
    end = seconds if seconds > times[-1] else times[-1] + (last_length or stated or 0.0)
    # Matroska rounds times to milliseconds, so a stated rate that fits them is more exact.
    if stated and abs(stated * len(times) - end) < 2e-3:
        return stated
    return end / len(times) or None


def _orientation(frame: Any) -> int:
    """Return the EXIF orientation that does what the display matrix does, mirroring included."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    # A player shows the pixel (x, y) at (ax + cy, bx + dy).
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(a) >= abs(b):
        return ((1, 2), (4, 3))[d < 0][a < 0]
    return ((5, 6), (8, 7))[b < 0][c < 0]
