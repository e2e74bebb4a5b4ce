"""Writes a DICOM image that is derived from another."""

import copy
import math
import struct
import uuid
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pydicom
from pydicom import DataElement, Dataset, FileMetaDataset, uid
from pydicom.filebase import DicomFileLike
from pydicom.filewriter import write_dataset
from pydicom.tag import BaseTag

from srcl._common.decoder.dicom import DicomImage, cartesian_value
from srcl._common.decoder.stored import decoding

from .._stored import Output, Plane, StoredScan
from .scaling import Scaling

_MAX_PIXEL_BYTES = 2**32 - 2
_SMOOTHING = ("113087", "Smoothing")
_SOURCE_FOR_PROCESSING = ("121322", "Source image for image processing operation")
_WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}
# These describe the source's pixels or its making, and would be false of the new image.
_STALE = (
    "InstanceCreationDate",
    "InstanceCreationTime",
    "InstanceCreatorUID",
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
    "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries",
    "IconImageSequence",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength",
    "MACParametersSequence",
    "DigitalSignaturesSequence",
    "DataSetTrailingPadding",
)
# A region's calibration of stored values (PS3.3, C.8.5.5.1.4), which RGB no longer has.
_PIXEL_COMPONENT_TAGS = slice(0x00186044, 0x00186061)
_PIXEL_COMPONENT_CODES = "PixelValueMappingCodeSequence"


class DicomOriginal(NamedTuple):
    image: DicomImage
    shown: list[int]  # The file's frames that are the scan's planes, in the scan's order.
    scalings: list[Scaling]  # One for each of those.

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the numbers to store. RGB ultrasound may have no more than 8 bits a channel."""
        is_palette = self.image.header.PhotometricInterpretation == "PALETTE COLOR"
        return np.dtype(np.uint8) if is_palette else self.image.dtype

    def read(self, frames: list[int]) -> Iterator[Plane]:
        """Yield the file's frames in any order, in `dtype`."""
        shift = 8 * (self.image.dtype.itemsize - self.dtype.itemsize)
        for run in np.split(frames, np.flatnonzero(np.diff(frames) < 0) + 1) if frames else ():
            for plane in self.image.read(run.tolist()):
                yield (plane >> shift).astype(self.dtype) if shift else plane


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    if not isinstance(original := scan.header, DicomOriginal):
        raise ValueError("DICOM output needs DICOM input, whose patient and study it takes.")
    image, dtype = original.image, original.dtype
    if image.header.BitsAllocated == 1:
        raise ValueError("DICOM output cannot hold pixels of 1 bit. Write PNG or TIFF instead.")
    frame_bytes = math.prod(image.shape) * dtype.itemsize
    length = image.n_planes * frame_bytes
    if length > _MAX_PIXEL_BYTES:
        raise ValueError("Uncompressed DICOM holds at most 4 GB. Write TIFF or .mkv instead.")
    is_big_endian = image.header.file_meta.TransferSyntaxUID == uid.ExplicitVRBigEndian
    with decoding():
        trailer = _copy(image.read_trailer(), is_big_endian)
    dataset = _copy(image.header, is_big_endian)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    _describe_pixels(dataset, original)
    _flag_loss(dataset, image, length)
    _mark_as_derived(dataset, output.description)
    file = output.file
    pydicom.dcmwrite(file, dataset, enforce_file_format=True)
    # pydicom would need all frames in memory, so Pixel Data follows a frame at a time.
    representation = b"OB" if dtype.itemsize == 1 else b"OW"
    file.write(struct.pack("<HH2sxxI", 0x7FE0, 0x0010, representation, length + length % 2))
    start = file.tell()
    for index, plane in _stored_frames(planes, original):
        file.seek(start + index * frame_bytes)
        file.write(plane.astype(dtype.newbyteorder("<")).tobytes())
    file.seek(start + length)
    file.write(bytes(length % 2))
    _write_trailer(file, trailer, dataset)


def _stored_frames(planes: Iterator[Plane], original: DicomOriginal) -> Iterator[tuple[int, Plane]]:
    """Yield each frame's index and numbers: the new planes, and then others such as flow."""
    for index, scaling, plane in zip(original.shown, original.scalings, planes, strict=True):
        numbers = scaling.undone(plane, original.dtype)
        yield index, numbers.clip(*original.image.stored_range or (0, None))
    others = sorted(set(range(original.image.n_planes)) - set(original.shown))
    with decoding():
        yield from zip(others, original.read(others), strict=True)


def _write_trailer(file: IO[bytes], trailer: Dataset, dataset: Dataset) -> None:
    del trailer[:0x7FE00011]  # Padding that some writers leave reads as elements out of order.
    for keyword in _STALE:
        trailer.pop(keyword, None)
    stream = DicomFileLike(file)
    stream.is_implicit_VR, stream.is_little_endian = False, True
    write_dataset(stream, trailer, dataset.get("SpecificCharacterSet") or "iso8859")


def _copy(original: Dataset, is_big_endian: bool) -> Dataset:
    """Copy a dataset for writing as explicit little endian, without command or file elements."""
    tags = [tag for tag in original.keys() if tag.group > 2]  # noqa: SIM118
    return Dataset({tag: _copy_element(original, tag, is_big_endian) for tag in tags})


def _copy_element(original: Dataset, tag: BaseTag, is_big_endian: bool) -> DataElement:
    raw = original.get_item(tag)
    try:
        element = original[tag]
    except Exception:  # The bytes do not fit the type that pydicom's dictionary gives the tag.
        element = DataElement(tag, "OB", raw.value)
        element.VR = "UN"  # Given at once, pydicom would look the type up again.
        return element
    if element.VR == "SQ":
        return DataElement(tag, "SQ", [_copy(item, is_big_endian) for item in element.value])
    element = copy.deepcopy(element)
    if is_big_endian and element.VR in _WORD_BYTES and element.value:
        words = np.frombuffer(element.value, f"u{_WORD_BYTES[element.VR]}")
        element.value = words.byteswap().tobytes()
    return element


def _describe_pixels(dataset: Dataset, original: DicomOriginal) -> None:
    image, dtype = original.image, original.dtype
    for keyword in _STALE:
        dataset.pop(keyword, None)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        for keyword in dataset.dir("PaletteColorLookupTable", "PixelPadding"):
            del dataset[keyword]
    if image.channels == 3 and dataset.PhotometricInterpretation != "RGB":
        for region in dataset.get("SequenceOfUltrasoundRegions") or []:
            del region[_PIXEL_COMPONENT_TAGS]
            region.pop(_PIXEL_COMPONENT_CODES, None)
    low, high = image.stored_range or (0, np.iinfo(dtype).max)
    dataset.BitsAllocated = 8 * dtype.itemsize
    dataset.BitsStored = int(high - low).bit_length()
    dataset.HighBit = dataset.BitsStored - 1
    dataset.PixelRepresentation = int(low < 0)
    dataset.SamplesPerPixel = image.channels
    if image.channels == 3:
        dataset.PhotometricInterpretation, dataset.PlanarConfiguration = "RGB", 0
    elif not dataset.PhotometricInterpretation.startswith("MONOCHROME"):  # Grey video.
        dataset.PhotometricInterpretation = "MONOCHROME2"
    _count_frames(dataset, image.n_planes // int(cartesian_value(image.header, 0x01, "<I") or 1))


def _count_frames(dataset: Dataset, n_frames: int) -> None:
    if n_frames > 1 or "NumberOfFrames" in dataset:
        dataset.add_new("NumberOfFrames", "IS", n_frames)
    increments = np.atleast_1d(dataset.get("FrameTimeVector") or []).tolist()
    if 0 < len(increments) < n_frames:  # The frames that the header missed go on at its last pace.
        dataset.FrameTimeVector = increments + increments[-1:] * (n_frames - len(increments))


def _flag_loss(dataset: Dataset, image: DicomImage, n_bytes: int) -> None:
    """Uncompressed pixels must still say that they were once lossy (PS3.3, C.7.6.1.1.5)."""
    if image.lossy_method:
        dataset.LossyImageCompression = "01"
        if not dataset.get("LossyImageCompressionMethod"):
            dataset.LossyImageCompressionMethod = image.lossy_method
        if not dataset.get("LossyImageCompressionRatio"):
            dataset.LossyImageCompressionRatio = f"{n_bytes / image.compressed_bytes:.4g}"


def _mark_as_derived(dataset: Dataset, description: str) -> None:
    if not dataset.get("SOPClassUID") or not dataset.get("SOPInstanceUID"):
        raise ValueError("The input lacks a SOP class or instance UID, so nothing can refer to it.")
    is_enhanced = "SharedFunctionalGroupsSequence" in dataset
    dataset.SourceImageSequence = [_source_image(dataset)]
    if is_enhanced:
        _derive_frames(dataset)

    series = dataset.get("SeriesInstanceUID") or dataset.SOPInstanceUID
    # A function of the source series, so that workers and resumed runs agree without talking.
    series_id = uuid.uuid5(uuid.NAMESPACE_OID, f"{series} {description}")
    dataset.SeriesInstanceUID = f"2.25.{series_id.int}"
    dataset.SOPInstanceUID = uid.generate_uid(prefix=None)

    image_type = np.atleast_1d(dataset.get("ImageType") or []).tolist()
    # An enhanced image must stay PRIMARY.
    dataset.ImageType = ["DERIVED", "PRIMARY" if is_enhanced else "SECONDARY", *image_type[2:]]
    for element in dataset.iterall():
        if element.keyword == "FrameType" and element.VM > 1:
            element.value = ["DERIVED", *element.value[1:]]

    earlier = dataset.get("DerivationDescription")
    dataset.DerivationDescription = (f"{earlier}; {description}" if earlier else description)[
        -1024:
    ]
    dataset.DerivationCodeSequence = [
        *dataset.get("DerivationCodeSequence", []),
        _code(*_SMOOTHING),
    ]
    dataset.SeriesDescription = (
        f"{(dataset.get('SeriesDescription') or '')[:53]} despeckled".strip()
    )


def _derive_frames(dataset: Dataset) -> None:
    """Give each frame of an enhanced image the Derivation Image macro (PS3.3, C.7.6.16.2.6)."""
    for shared in dataset.SharedFunctionalGroupsSequence:
        shared.pop("DerivationImageSequence", None)
    own = dataset.get("PerFrameFunctionalGroupsSequence")
    for number, group in enumerate(own or dataset.SharedFunctionalGroupsSequence, start=1):
        source = _source_image(dataset)
        source.SpatialLocationsPreserved = "YES"
        if own:
            source.ReferencedFrameNumber = number
        derivation = _item(
            DerivationCodeSequence=[_code(*_SMOOTHING)], SourceImageSequence=[source]
        )
        group.DerivationImageSequence = [derivation]
    if dataset.SOPClassUID != uid.EnhancedUSVolumeStorage:  # The others list their sources so.
        series = _item(
            SeriesInstanceUID=dataset.get("SeriesInstanceUID"),
            ReferencedSOPSequence=[_reference(dataset)],
        )
        dataset.SourceImageEvidenceSequence = [
            _item(
                StudyInstanceUID=dataset.get("StudyInstanceUID"), ReferencedSeriesSequence=[series]
            )
        ]


def _reference(dataset: Dataset) -> Dataset:
    return _item(
        ReferencedSOPClassUID=dataset.SOPClassUID, ReferencedSOPInstanceUID=dataset.SOPInstanceUID
    )


def _source_image(dataset: Dataset) -> Dataset:
    source = _reference(dataset)
    source.PurposeOfReferenceCodeSequence = [_code(*_SOURCE_FOR_PROCESSING)]
    return source


def _code(value: str, meaning: str) -> Dataset:
    return _item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _item(**values: Any) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item
