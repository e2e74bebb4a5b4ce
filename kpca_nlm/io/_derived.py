"""Writes a DICOM image that is derived from another."""

import copy
import math
import struct
import uuid
from collections.abc import Iterator
from typing import IO

import numpy as np
import pydicom
from pydicom import DataElement, Dataset, FileMetaDataset, uid

from ._source import Plane, Source

_MAX_PIXEL_BYTES = 2**32 - 2
_SMOOTHING = ("113087", "Smoothing")
_SOURCE_FOR_PROCESSING = ("121322", "Source image for image processing operation")
_WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}
_LOSSY_METHODS = {
    uid.JPEGBaseline8Bit: "ISO_10918_1",
    uid.JPEGExtended12Bit: "ISO_10918_1",
    uid.JPEGLSNearLossless: "ISO_14495_1",
}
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
)


def write(file: IO[bytes], planes: Iterator[Plane], source: Source, description: str) -> None:
    if source.header is None:
        raise ValueError("DICOM output needs DICOM input, whose patient and study it takes.")
    length = source.n_planes * math.prod(source.shape) * source.dtype.itemsize
    if length > _MAX_PIXEL_BYTES:
        raise ValueError("Uncompressed DICOM holds at most 4 GB. Write TIFF or .mkv instead.")
    dataset = _copy_as_little_endian(source.header)
    _describe_pixels(dataset, source)
    _mark_as_derived(dataset, description)
    pydicom.dcmwrite(file, dataset, enforce_file_format=True)
    # Pixel Data is the last element, so its value can follow a frame at a time.
    representation = b"OB" if source.dtype.itemsize == 1 else b"OW"
    file.write(struct.pack("<HH2sxxI", 0x7FE0, 0x0010, representation, length + length % 2))
    file.writelines(plane.astype(source.dtype.newbyteorder("<")).tobytes() for plane in planes)
    file.write(bytes(length % 2))


def _copy_as_little_endian(original: Dataset) -> Dataset:
    dataset = Dataset({element.tag: copy.deepcopy(element) for element in original})
    if not original.file_meta.TransferSyntaxUID.is_little_endian:
        dataset.walk(_swap_words)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _swap_words(_: Dataset, element: DataElement) -> None:
    if element.VR in _WORD_BYTES and element.value:
        words = np.frombuffer(element.value, f"u{_WORD_BYTES[element.VR]}")
        element.value = words.byteswap().tobytes()


def _describe_pixels(dataset: Dataset, source: Source) -> None:
    for keyword in _STALE:
        dataset.pop(keyword, None)
    if method := _LOSSY_METHODS.get(source.header.file_meta.TransferSyntaxUID):
        dataset.LossyImageCompression = "01"
        dataset.setdefault("LossyImageCompressionMethod", method)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        for keyword in dataset.dir("PaletteColorLookupTable"):
            del dataset[keyword]
        dataset.BitsAllocated = dataset.BitsStored = 8
        dataset.PixelRepresentation = 0
    dataset.HighBit = dataset.BitsStored - 1
    if source.channels == 3:
        dataset.PhotometricInterpretation = "RGB"
        dataset.SamplesPerPixel = 3
        dataset.PlanarConfiguration = 0


def _mark_as_derived(dataset: Dataset, description: str) -> None:
    if not dataset.get("SOPClassUID") or not dataset.get("SOPInstanceUID"):
        raise ValueError("The input lacks a SOP class or instance UID, so nothing can refer to it.")
    reference = Dataset()
    reference.ReferencedSOPClassUID = dataset.SOPClassUID
    reference.ReferencedSOPInstanceUID = dataset.SOPInstanceUID
    reference.PurposeOfReferenceCodeSequence = [_code(*_SOURCE_FOR_PROCESSING)]
    dataset.SourceImageSequence = [reference]

    series = dataset.get("SeriesInstanceUID") or dataset.SOPInstanceUID
    # A function of the source series, so that workers and resumed runs agree without talking.
    series_id = uuid.uuid5(uuid.NAMESPACE_OID, f"{series} {description}")
    dataset.SeriesInstanceUID = f"2.25.{series_id.int}"
    dataset.SOPInstanceUID = uid.generate_uid(prefix=None)

    image_type = np.atleast_1d(dataset.get("ImageType") or []).tolist()
    is_enhanced = "SharedFunctionalGroupsSequence" in dataset  # These must stay PRIMARY.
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


def _code(value: str, meaning: str) -> Dataset:
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = value, "DCM", meaning
    return code
