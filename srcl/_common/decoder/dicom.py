"""Opens a DICOM image: its header, and where its frames lie."""

import io
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import Dataset, uid
from pydicom.filereader import read_dataset

from . import dicom_frame
from .dicom_frame import FRAME_SIGNATURES, PixelEncoding, Samples
from .stored import Plane, StoredImage, UnreadableError, check_size, cut_short
from .video import open_video

_SYNTAX_OF_ENCODING = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_PIXEL_DATA, _ITEM = (0x7FE0, 0x0010), (0xFFFE, 0xE000)
_UNDEFINED_LENGTH = 2**32 - 1
_LOSSY_METHODS = {
    uid.JPEGBaseline8Bit: "ISO_10918_1",
    uid.JPEGExtended12Bit: "ISO_10918_1",
    uid.JPEGLSNearLossless: "ISO_14495_1",
    **dict.fromkeys(uid.MPEGTransferSyntaxes, "ISO_14496_10"),
    **dict.fromkeys((uid.MPEG2MPML, uid.MPEG2MPMLF, uid.MPEG2MPHL, uid.MPEG2MPHLF), "ISO_13818_2"),
    **dict.fromkeys((uid.HEVCMP51, uid.HEVCM10P51), "ISO_23008_2"),
}
_HTJ2K = (uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL)

Span = tuple[int, int]  # An offset in the file, and a length.


@dataclass(frozen=True, kw_only=True)
class DicomImage(StoredImage):
    path: Path
    header: Dataset  # The elements before Pixel Data.
    pixels_end: int | None  # None if the file stops there without closing the element.
    lossy_method: str | None  # DICOM's term, if the pixels' compression is known to have lost.
    compressed_bytes: int

    def read_trailer(self) -> Dataset:
        """Return the elements after Pixel Data, where some scanners keep their private ones."""
        if self.pixels_end is None:
            return Dataset()
        with _body(self.path, self.header) as file:
            file.seek(self.pixels_end)
            implicit, little = self.header.original_encoding
            encoding = self.header.original_character_set or "iso8859"
            return read_dataset(file, bool(implicit), bool(little), parent_encoding=encoding)


def read_header(path: Path) -> tuple[Dataset, int]:
    """Return the elements before Pixel Data, and the offset of what follows them."""
    with path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        offset = (header.buffer or file).tell()  # A deflated file is read from a buffer.
    if not header.file_meta.get("TransferSyntaxUID"):
        encoding: Any = header.original_encoding
        header.file_meta.TransferSyntaxUID = _SYNTAX_OF_ENCODING[encoding]
    return header, offset


def stated_frames(header: Dataset) -> int:
    """Return the number of planes that the header gives, or 0 if it gives none."""
    depth = int(cartesian_value(header, 0x01, "<I") or 0)
    try:
        n_frames = max(int(header.get("NumberOfFrames") or 0), 0)
    except (TypeError, ValueError):
        n_frames = 0
    return max(n_frames, 1) * depth or n_frames


def cartesian_value(header: Dataset, element: int, layout: str) -> float | None:
    """Return the depth (1) or the slice spacing (3) of Philips' Cartesian volumes.

    Their Number of Frames counts volumes. With no stated type, the value is bytes in `layout`.
    """
    creator, found = header.get((0x3001, 0x0010)), header.get((0x3001, 0x1000 + element))
    if (
        found is None
        or not found.value
        or (creator and "philips" not in str(creator.value).lower())
    ):
        return None
    value = found.value
    return float(struct.unpack(layout, value)[0] if isinstance(value, bytes) else value)


def open_dicom(path: Path, max_pixels: int) -> DicomImage:
    """Open a DICOM image. The frames that the file holds count, not those that it claims."""
    header, offset = read_header(path)
    syntax, n_stated = header.file_meta.TransferSyntaxUID, stated_frames(header)
    with _body(path, header) as file:
        size = file.seek(0, 2)
        file.seek(offset)
        representation, length = _pixel_element(file, header)
        encoding = PixelEncoding.of(header, representation)
        check_size(header.Rows, header.Columns, max_pixels, max(n_stated, 1))
        if encoding.is_native == (length == _UNDEFINED_LENGTH):
            stored = "compressed" if encoding.is_native else "not compressed"
            raise UnreadableError(f"The pixels are {stored}, but the header says {syntax.name}.")
        start = file.tell()
        frames, end = ([], start + length) if encoding.is_native else _fragments(file, size, syntax)
        n_frames = len(frames)
        if encoding.is_native:
            n_frames = _count_native(encoding, min(length, size - start), max(n_stated, 1))
        lossy_method = _LOSSY_METHODS.get(syntax)
        is_jpeg_2000 = bool(frames) and syntax in uid.JPEG2000TransferSyntaxes
        if is_jpeg_2000 and dicom_frame.is_irreversible(_join(file, frames[0])):
            lossy_method = "ISO_15444_15" if syntax in _HTJ2K else "ISO_15444_1"

    def samples(indices: Sequence[int]) -> Iterator[Samples]:
        with _body(path, header) as file:
            for index in indices:
                if encoding.is_native:
                    file.seek(start)
                    yield dicom_frame.unpack(file, index, encoding)
                else:
                    yield dicom_frame.decompress(_join(file, frames[index]), index, encoding)

    if frames and syntax in uid.MPEGTransferSyntaxes:
        image = _video(path, [span for frame in frames for span in frame], encoding, max_pixels)
    else:
        image = _frames(samples, n_frames, encoding)
    warnings = (*image.warnings, *_compare_counts(image.n_planes, n_stated, end, size))
    check_size(header.Rows, header.Columns, max_pixels, image.n_planes)
    return DicomImage(
        shape=image.shape,
        dtype=image.dtype,
        read=image.read,
        n_planes=image.n_planes,
        stored_range=image.stored_range,
        inverted=encoding.photometric == "MONOCHROME1",
        warnings=warnings,
        path=path,
        header=header,
        pixels_end=end,
        lossy_method=lossy_method,
        compressed_bytes=(end or size) - start,
    )


def _frames(
    samples: Callable[[Sequence[int]], Iterator[Samples]], n_frames: int, encoding: PixelEncoding
) -> StoredImage:
    """Describe frames that are stored one by one. The middle one shows their colour space."""
    is_ybr, warnings = None, []
    if n_frames and len(encoding.sample_shape) == 3:
        (middle,) = samples([n_frames // 2])
        if dicom_frame.is_mislabelled(middle, encoding):
            is_ybr = not middle.is_ybr
            said, seen = ("RGB", "YBR") if is_ybr else ("YBR", "RGB")
            warnings.append(f"The file says {said}, but its pixels are {seen}, and are read so.")

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        for frame in samples(indices):
            corrected = frame if is_ybr is None else frame._replace(is_ybr=is_ybr)
            yield dicom_frame.displayed(corrected, encoding)

    return StoredImage(
        shape=encoding.shape,
        dtype=encoding.dtype,
        read=planes,
        n_planes=n_frames,
        stored_range=None if encoding.palette else encoding.stored_range,
        warnings=tuple(warnings),
    )


def _video(path: Path, spans: list[Span], encoding: PixelEncoding, max_pixels: int) -> StoredImage:
    with path.open("rb") as file:
        stream = _join(file, spans)
    video = open_video(lambda: io.BytesIO(stream), max_pixels)
    if video.shape[:2] != encoding.shape[:2]:
        raise UnreadableError("The video's frames do not have the size that the header gives.")
    return video


def _body(path: Path, header: Any) -> BinaryIO:
    return path.open("rb") if header.buffer is None else io.BytesIO(header.buffer.getvalue())


def _join(file: BinaryIO, spans: Sequence[Span]) -> bytes:
    parts = []
    for offset, length in spans:
        file.seek(offset)
        parts.append(file.read(length))
    return b"".join(parts)


def _pixel_element(file: BinaryIO, header: Dataset) -> tuple[str, int]:
    """Read up to the value of Pixel Data, and return its value representation and length."""
    order = ">" if header.file_meta.TransferSyntaxUID == uid.ExplicitVRBigEndian else "<"
    head = file.read(8)
    if len(head) < 8:
        if "Rows" in header and "BitsAllocated" in header:
            raise UnreadableError("The file is cut short before its pixels, or is a header alone.")
        raise UnreadableError("The file holds no DICOM image.")
    if struct.unpack(f"{order}HH", head[:4]) != _PIXEL_DATA:
        raise UnreadableError("The file holds no DICOM image with integer pixels.")
    is_explicit = head[4:] in (b"OB\0\0", b"OW\0\0", b"UN\0\0")
    (length,) = struct.unpack(f"{order}I", file.read(4) if is_explicit else head[4:])
    return head[4:6].decode() if is_explicit else "OW", length


def _count_native(encoding: PixelEncoding, length: int, n_stated: int) -> int:
    bits = encoding.frame_bits
    expected = math.ceil(n_stated * bits / 8)
    if encoding.is_subsampled and length - expected * 3 // 2 in (0, 1):
        raise UnreadableError(
            f"The header says {encoding.photometric}, but the pixels have the length of full "
            "colour. The tag outlived a decompression, so they may be YBR_FULL or RGB."
        )
    return n_stated if length - expected in (0, 1) else length * 8 // bits


def _fragments(file: BinaryIO, size: int, syntax: uid.UID) -> tuple[list[list[Span]], int | None]:
    """Group the fragments into frames, and return the end of the element too.

    A frame starts with its codec's signature. Offset tables are often empty or stale.
    """
    frames: list[list[Span]] = []
    is_offset_table = True
    while len(head := file.read(8)) == 8:
        group, element, length = struct.unpack("<HHI", head)
        offset = file.tell()
        if (group, element) != _ITEM:
            return frames, offset
        starts_frame = file.read(min(length, 8)).startswith(FRAME_SIGNATURES)
        starts_frame |= syntax == uid.RLELossless or not frames
        if offset + length > size:
            return frames if starts_frame else frames[:-1], None
        if not is_offset_table and length:
            if starts_frame:
                frames.append([])
            frames[-1].append((offset, length))
        is_offset_table = False
        file.seek(offset + length)
    return frames, None


def _compare_counts(n_found: int, n_stated: int, end: int | None, size: int) -> tuple[str, ...]:
    expected = max(n_stated, 1)
    if n_found < expected:
        if end is None or end > size:
            raise cut_short(n_found, expected)
        raise UnreadableError(
            f"The file holds {n_found:,} whole frames, but its header says {expected:,}."
        )
    if n_found == expected:
        return ()
    claim = f"says {n_stated:,}" if n_stated else "gives no count"
    return (f"The file holds {n_found:,} frames, though its header {claim}. All are read.",)
