"""Decodes one DICOM frame.

pydicom unpacks plain and RLE frames. The JPEG family goes to imagecodecs, since pydicom needs more
packages for it, and lays the header's planar flag and colour space over a stream that fixes both
itself (PS3.5, 8.2).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple, Self

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_color_lut, get_decoder

from .stored import Plane, UnreadableError, looks_grey

FRAME_SIGNATURES = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")  # JPEG(-LS), J2K, JP2.

_NATIVE = uid.UncompressedTransferSyntaxes
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_COMPRESSED = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    *uid.MPEGTransferSyntaxes,
    uid.RLELossless,
)
_SAMPLES = dict.fromkeys(("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"), 1) | dict.fromkeys(
    ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422", "YBR_PARTIAL_420", "YBR_ICT", "YBR_RCT"),
    3,
)
_END_OF_IMAGE = b"\xff\xd9"
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_COLOUR_TRANSFORM, _WAVELET = 8, 13  # Offsets in JPEG 2000's coding style segment.
_JFIF, _ADOBE, _START_OF_SCAN = 0xE0, 0xEE, 0xDA
# The inverse of the BT.601 equations in PS3.3, C.7.6.3.1.2. The rows are for Y, Cb and Cr.
_YBR_TO_RGB = np.array(
    [[1, 1, 1], [0, -0.114 * 1.772 / 0.587, 1.772], [1.402, -0.299 * 1.402 / 0.587, 0]], np.float32
)


class Palette:
    """A colour table, of 8 bits a channel unless its entries use more."""

    def __init__(self, header: Dataset) -> None:
        if "RedPaletteColorLookupTableDescriptor" not in header:
            raise UnreadableError("The palette colour image has no palette.")
        n_entries, self._first, _ = header.RedPaletteColorLookupTableDescriptor
        n_entries = n_entries % 2**16 or 2**16
        if "RedPaletteColorLookupTableData" in header:
            # apply_color_lut ignores the byte order, and wraps 16-bit indices to 8-bit entries.
            order = "<" if header.file_meta.TransferSyntaxUID.is_little_endian else ">"
            tables = [
                _entries(header[f"{name}PaletteColorLookupTableData"].value, n_entries, order)
                for name in ("Red", "Green", "Blue")
            ]
            colours = np.stack(tables, axis=-1)
        else:
            colours = apply_color_lut(np.arange(n_entries) + self._first, header)[:, :3]
        self.colours = colours.astype(np.uint16 if colours.max() > 255 else np.uint8)

    def look_up(self, indices: Plane) -> Plane:
        return self.colours.take(indices.astype(np.intp) - self._first, axis=0, mode="clip")


def _entries(table: Any, n_entries: int, order: str) -> Plane:
    if not isinstance(table, bytes):  # Old files give the table as a list of numbers.
        return np.array(table)
    words = np.frombuffer(table, f"{order}u2", len(table) // 2).astype("<u2")
    return (words if words.size >= n_entries else words.view(np.uint8))[:n_entries]


@dataclass(frozen=True, kw_only=True)
class PixelEncoding:
    """How the header says that frames are stored."""

    syntax: uid.UID
    photometric: str
    size: tuple[int, int]
    bits_allocated: int
    bits_stored: int
    high_bit: int
    is_signed: bool
    is_planar: bool
    representation: str  # Of Pixel Data. In a big-endian file, OW swaps the bytes of 8-bit pixels.
    palette: Palette | None

    @classmethod
    def of(cls, header: Dataset, representation: str) -> Self:
        """Describe the pixels of `header`, or refuse those that cannot be decoded."""
        for keyword in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation"):
            if not header.get(keyword):
                raise UnreadableError(f"The file's DICOM header lacks {keyword}.")
        syntax, bits = header.file_meta.TransferSyntaxUID, header.BitsAllocated
        photometric = header.PhotometricInterpretation
        n_samples = header.get("SamplesPerPixel") or _SAMPLES.get(photometric)
        if syntax not in _NATIVE and syntax not in _COMPRESSED:
            raise UnreadableError(f"DICOM with the transfer syntax {syntax.name} cannot be read.")
        if photometric not in _SAMPLES or _SAMPLES[photometric] != n_samples:
            raise UnreadableError(
                f"DICOM with the photometric interpretation {photometric} and {n_samples} samples "
                "a pixel cannot be read."
            )
        if bits not in (1, 8, 16, 32, 64) or (bits == 1 and syntax == uid.RLELossless):
            raise UnreadableError(f"{syntax.name} with {bits} bits allocated cannot be read.")
        stored = min(header.get("BitsStored") or bits, bits)
        high_bit = header.get("HighBit") or 0
        return cls(
            syntax=syntax,
            photometric=photometric,
            size=(header.Rows, header.Columns),
            bits_allocated=bits,
            bits_stored=stored,
            high_bit=high_bit if stored <= high_bit < bits and syntax in _NATIVE else stored - 1,
            is_signed=bool(header.get("PixelRepresentation")) and bits > 1,
            is_planar=bool(header.get("PlanarConfiguration")),
            representation=representation,
            palette=Palette(header) if photometric == "PALETTE COLOR" else None,
        )

    @property
    def is_native(self) -> bool:
        return self.syntax in _NATIVE

    @property
    def is_ybr(self) -> bool:
        return self.photometric.startswith(("YBR_FULL", "YBR_PARTIAL"))

    @property
    def is_subsampled(self) -> bool:
        return self.photometric.endswith("_422")

    @cached_property
    def sample_shape(self) -> tuple[int, ...]:
        return (*self.size, 3) if _SAMPLES[self.photometric] == 3 else self.size

    @cached_property
    def sample_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{'ui'[self.is_signed]}{max(self.bits_allocated // 8, 1)}")

    @property
    def frame_bits(self) -> int:
        """The length of an uncompressed frame."""
        n_samples = 2 if self.is_subsampled else _SAMPLES[self.photometric]
        return math.prod(self.size) * n_samples * self.bits_allocated

    @property
    def stored_range(self) -> tuple[int, int]:
        low = -(2 ** (self.bits_stored - 1)) if self.is_signed else 0
        return low, low + 2**self.bits_stored - 1

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a decoded frame."""
        return (*self.size, 3) if self.palette else self.sample_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of a decoded frame."""
        return self.palette.colours.dtype if self.palette else self.sample_dtype


class Samples(NamedTuple):
    """A frame's numbers, before any palette or change of colour space."""

    values: Plane
    is_ybr: bool  # As the stream says, or else the header.


def unpack(file: BinaryIO, index: int, encoding: PixelEncoding) -> Samples:
    """Read an uncompressed frame from a file that stands at the start of Pixel Data."""
    if encoding.bits_allocated > 1:
        values = _by_pydicom(file, index, encoding)
    else:  # pydicom 3.0 loses the end of a frame that starts within a byte.
        first, skipped = divmod(index * encoding.frame_bits, 8)
        file.seek(first, 1)
        octets = np.frombuffer(file.read(encoding.frame_bits // 8 + 2), np.uint8)
        bits = np.unpackbits(octets, bitorder="little")[skipped:][: encoding.frame_bits]
        values = bits.reshape(encoding.sample_shape)
    return Samples(_stored_bits(values, encoding, may_overshoot=False), encoding.is_ybr)


def decompress(data: bytes, index: int, encoding: PixelEncoding) -> Samples:
    """Decode the stream of the frame with this index."""
    syntax, is_ybr, may_overshoot = encoding.syntax, encoding.is_ybr, True
    if syntax == uid.RLELossless:
        values, may_overshoot = _by_pydicom(encapsulate([data]), 0, encoding), False
    elif _END_OF_IMAGE not in data[-4096:]:  # Decoders fill in what is missing without a word.
        raise UnreadableError(f"The file's frame {index} is cut short.")
    elif syntax in uid.JPEG2000TransferSyntaxes:  # The codec undoes YBR_ICT and YBR_RCT.
        values = imagecodecs.jpeg2k_decode(data)
        is_ybr = is_ybr and not _coding_style(data)[_COLOUR_TRANSFORM]
    elif syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(data)
    else:
        may_overshoot = syntax in _LOSSY_JPEG
        if may_overshoot and len(encoding.sample_shape) == 3:
            is_ybr = _jpeg_is_ybr(data, is_ybr)
        # Equal colour spaces in and out have the codec leave the samples as they are.
        space = "RGB" if len(encoding.sample_shape) == 3 else None
        values = imagecodecs.jpeg_decode(data, colorspace=space, outcolorspace=space)
    if values.shape != encoding.sample_shape or values.itemsize > encoding.sample_dtype.itemsize:
        raise UnreadableError(
            f"The file's frame {index} holds {values.dtype} pixels of shape {values.shape}, but "
            f"its header says {encoding.sample_dtype} and {encoding.sample_shape}."
        )
    return Samples(_stored_bits(values, encoding, may_overshoot), is_ybr)


def displayed(samples: Samples, encoding: PixelEncoding) -> Plane:
    """Return a frame as grey or RGB."""
    if encoding.palette:
        return encoding.palette.look_up(samples.values)
    return _ybr_to_rgb(samples.values, encoding) if samples.is_ybr else samples.values


def is_mislabelled(samples: Samples, encoding: PixelEncoding) -> bool:
    """Tell whether a frame is a grey picture in the other colour space, of RGB and YBR.

    Programs that decompress a file often leave its tag wrong. Grey is three equal values in RGB,
    and in YBR any brightness with two values in the middle of their range.
    """
    step = max(encoding.size) // 256 + 1
    first, *others = np.moveaxis(samples.values[::step, ::step].astype(np.int64), -1, 0)
    grey = first if samples.is_ybr else 2 ** (encoding.bits_stored - 1)
    slack = 2 ** max(encoding.bits_stored - 8, 0)  # Rounding in the conversion.
    return looks_grey(first // slack, (np.abs(np.subtract(others, grey)) <= slack).all(axis=0))


def is_irreversible(data: bytes) -> bool:
    """Tell whether a JPEG 2000 stream uses the 9-7 wavelet, which always loses."""
    return _coding_style(data)[_WAVELET] == 0


def _by_pydicom(source: BinaryIO | bytes, index: int, encoding: PixelEncoding) -> Plane:
    is_colour = len(encoding.sample_shape) == 3
    is_subsampled = encoding.is_subsampled and encoding.is_native
    colour = "YBR_FULL_422" if is_subsampled else "RGB"
    options: dict[str, Any] = {
        "rows": encoding.size[0],
        "columns": encoding.size[1],
        "number_of_frames": index + 1,
        "samples_per_pixel": 3 if is_colour else 1,
        "photometric_interpretation": colour if is_colour else "MONOCHROME2",
        "planar_configuration": int(encoding.is_planar and not is_subsampled),
        "bits_allocated": encoding.bits_allocated,
        "bits_stored": encoding.bits_allocated,  # pydicom does not know High Bit.
        "pixel_representation": int(encoding.is_signed),
        "pixel_keyword": "PixelData",
        "pixel_vr": encoding.representation,
        "decoding_plugin": "" if encoding.is_native else "pydicom",
    }
    return get_decoder(encoding.syntax).as_array(source, index=index, raw=True, **options)[0]


def _coding_style(data: bytes) -> bytes:
    """Return a JPEG 2000 stream's first coding style segment (ISO 15444-1, A.6.1)."""
    at = data.index(b"\xff\x4f\xff\x51") + 2
    while data[at : at + 2] != b"\xff\x52":
        at += 2 + int.from_bytes([data[at + 2], data[at + 3]])
    return data[at : at + _WAVELET + 1]


def _jpeg_is_ybr(data: bytes, header_says_ybr: bool) -> bool:
    """Take the colour space from the stream where it gives one, and else from the header."""
    at, segments = 2, {}
    while (marker := data[at + 1]) != _START_OF_SCAN:
        length = -1 if marker == 0xFF else int.from_bytes(data[at + 2 : at + 4])  # 0xFF is fill.
        segments[0xC0 if marker in _FRAME_MARKERS else marker] = data[at + 4 : at + 2 + length]
        at += 2 + length
    components = segments[0xC0][6:]  # For each: its name, its sampling and its table.
    adobe = segments.get(_ADOBE, b"")
    if adobe.startswith(b"Adobe") and len(adobe) > 11:
        return adobe[11] != 0
    if components[::3].upper() == b"RGB":
        return False
    is_subsampled = len(set(components[1::3])) > 1
    return header_says_ybr or is_subsampled or segments.get(_JFIF, b"").startswith(b"JFIF")


def _stored_bits(samples: Plane, encoding: PixelEncoding, may_overshoot: bool) -> Plane:
    """Drop the bits that hold no pixel, and restore a sign that the codec knew nothing of."""
    pixels = samples.astype(encoding.sample_dtype, order="C")
    n_bits = 8 * pixels.itemsize
    if encoding.bits_stored == n_bits:
        return pixels
    if may_overshoot and samples.dtype.kind == pixels.dtype.kind:
        return pixels.clip(*encoding.stored_range)
    return (pixels << (n_bits - 1 - encoding.high_bit)) >> (n_bits - encoding.bits_stored)


def _ybr_to_rgb(pixels: Plane, encoding: PixelEncoding) -> Plane:
    middle = 2 ** (encoding.bits_stored - 1)
    values = pixels - np.array([0, middle, middle], np.float32)
    if encoding.photometric.startswith("YBR_PARTIAL"):
        values[..., 0] -= middle / 8
        values *= np.array([255 / 219, 255 / 224, 255 / 224], np.float32)
    rgb = np.floor(values @ _YBR_TO_RGB + 0.5)
    return rgb.clip(*encoding.stored_range).astype(pixels.dtype)
