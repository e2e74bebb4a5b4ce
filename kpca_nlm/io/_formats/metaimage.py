"""MetaImage: ``.mha``, or an ``.mhd`` header with its data beside it."""

import math
import mmap
import zlib
from collections.abc import Iterator
from pathlib import Path

from srcl._common.decoder.stored import UnreadableError, cut_short

from .._axes import StoredArray
from .._geometry import spelled
from .._stored import Output, Plane, StoredScan
from . import itk

_TYPES = {
    "u1": "MET_UCHAR",
    "i1": "MET_CHAR",
    "u2": "MET_USHORT",
    "i2": "MET_SHORT",
    "u4": "MET_UINT",
    "i4": "MET_INT",
    "u8": "MET_ULONG_LONG",
    "i8": "MET_LONG_LONG",
    "f4": "MET_FLOAT",
    "f8": "MET_DOUBLE",
}
_BYTES = {name: int(code[1]) for code, name in _TYPES.items()} | {"MET_LONG": 4, "MET_ULONG": 4}
# A note from another format under one of these names would change how the image is read.
_RESERVED = {"Position", "Origin", "Rotation", "Orientation", "HeaderSize", "ElementByteOrderMSB"}
_SIZE_DIGITS = 20
_BLOCK_BYTES = 2**14


def read(path: Path) -> StoredArray:
    fields, end = _read_fields(path)
    _check_one_data_field(path)
    data = _data_file(path, fields)
    if fields.get("DimSize", "").split()[:1] == ["0"]:
        raise UnreadableError("The file holds tracking alone, with no images.")
    array = itk.read_with_itk(path, "MetaImageIO", _listed_axes(fields))
    _check_whole(data or path, 0 if data else end, fields, array)
    return array


def data_files(path: Path) -> tuple[Path, ...]:
    data = _data_file(path, _read_fields(path)[0])
    return (data,) if data else ()


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    dtype, grid = itk.sample_type(scan, "MetaImage"), itk.grid_of(scan)
    is_detached = len(output.names) > 1
    fields = {
        "ObjectType": "Image",
        "NDims": str(len(grid.size)),
        "BinaryData": "True",
        "BinaryDataByteOrderMSB": "False",
        "CompressedData": str(not is_detached),
        "TransformMatrix": spelled(grid.directions.flat),
        "Offset": spelled(grid.origin),
        "ElementSpacing": spelled(grid.spacing),
        "DimSize": spelled(grid.size),
        "ElementNumberOfChannels": str(scan.channels),
        "ElementType": _TYPES[dtype.str[1:]],
    }
    if unit := itk.length_unit(scan):
        fields["DistanceUnits"] = unit
    notes = itk.notes_of(scan, grid, for_nrrd=False)
    # A list with no fields for its frames would be a volume.
    last = ("list" if itk.n_tracked(notes) else "time") if grid.has_frames else "domain"
    notes["Kinds"] = " ".join([*["domain"] * (len(grid.size) - 1), last])
    taken = {*fields, *_RESERVED, "CompressedDataSize", "ElementDataFile"}
    fields |= {key: value for key, value in notes.items() if key not in taken}
    lines = (f"{key} = {' '.join(value.splitlines())}\n" for key, value in fields.items())
    file = output.file
    file.write("".join(lines).encode(errors="surrogateescape"))
    if is_detached:
        file.write(f"ElementDataFile = {output.names[1]}\n".encode(errors="surrogateescape"))
        itk.write_data_file(output, planes, dtype)
        return
    file.write(b"CompressedDataSize = ")
    size_offset = file.tell()
    file.write(b" " * _SIZE_DIGITS + b"\nElementDataFile = LOCAL\n")
    packer = zlib.compressobj(level=1)
    size = sum(file.write(packer.compress(plane.astype(dtype).tobytes())) for plane in planes)
    size += file.write(packer.flush())
    file.seek(size_offset)
    file.write(b"%d" % size)


def _read_fields(path: Path) -> tuple[dict[str, str], int]:
    """Return the header's fields, and the offset of its end."""
    fields: dict[str, str] = {}
    for line, end in itk.header_lines(path):
        key, equals, value = line.partition("=")
        if line and not equals:
            break
        fields[key.strip()] = value.lstrip("=: \t")
        if "ElementDataFile" in fields:
            return fields, end
    raise UnreadableError("The file is not MetaImage, or is cut short in its header.")


def _listed_axes(fields: dict[str, str]) -> list[itk.ListedAxis]:
    sizes = fields.get("DimSize", "").split()[: int(fields.get("NDims", 0))]
    kinds = fields.get("Kinds", "").split()[-len(sizes) :]
    kinds = kinds if len(kinds) == len(sizes) else ["domain"] * len(sizes)
    unit = fields.get("DistanceUnits", "")
    axes = [
        itk.ListedAxis(int(size), kind, "" if kind == "time" or at > 2 else unit)
        for at, (size, kind) in enumerate(zip(sizes, kinds, strict=True))
    ]
    channels = int(fields.get("ElementNumberOfChannels", 1))
    return [itk.ListedAxis(channels, "vector", is_placed=False)] * (channels > 1) + axes


def _check_one_data_field(path: Path) -> None:
    """A malformed line can make ITK pass over the field that was checked, and obey another."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(b"ElementDataFile") != content.rfind(b"ElementDataFile"):
            raise UnreadableError("The header gives ElementDataFile more than once.")


def _data_file(path: Path, fields: dict[str, str]) -> Path | None:
    name = fields["ElementDataFile"]
    return None if name in ("LOCAL", "Local", "local") else itk.file_beside(path, name)


def _check_whole(data: Path, start: int, fields: dict[str, str], array: StoredArray) -> None:
    """ITK blames a missing file for a cut one, and gives noise for a stream that is broken."""
    if fields.get("BinaryData", "True")[:1] in "Ff0" or fields["ElementType"] not in _BYTES:
        return
    n_planes = math.prod(n for a, n in zip(array.letters, array.shape, strict=True) if a in "ZT")
    expected = math.prod(array.shape) * _BYTES[fields["ElementType"]]
    start = max(int(fields.get("HeaderSize", 0)), 0) or start
    found = data.stat().st_size - start
    if fields.get("CompressedData", "False")[:1] in "Tt1":
        found, unpacker = 0, zlib.decompressobj(wbits=32 + zlib.MAX_WBITS)  # zlib or gzip.
        with data.open("rb") as file:
            file.seek(start)
            while found <= expected and not unpacker.eof and (block := file.read(_BLOCK_BYTES)):
                found += len(unpacker.decompress(block))
            if found >= expected and file.seek(0, 2) - start < int(
                fields.get("CompressedDataSize", 0)
            ):
                raise cut_short(n_planes, None)
    if found < expected:
        raise cut_short(max(found, 0) * n_planes // expected, n_planes)
