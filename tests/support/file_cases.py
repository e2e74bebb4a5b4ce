"""Stores known pixels in each of DICOM's transfer syntaxes, and as video."""

import io
from fractions import Fraction

import av
import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import get_encoder
from scan_cases import dicom

RAMP = np.tile(np.linspace(0, 200, 16).round().astype(np.uint8), (16, 1))
_RGB_TO_YBR = np.array(
    [[0.299, -0.168736, 0.5], [0.587, -0.331264, -0.418688], [0.114, 0.5, -0.081312]]
)


def to_ybr(rgb, bits=8):
    ybr = rgb @ _RGB_TO_YBR + [0, 2 ** (bits - 1), 2 ** (bits - 1)]
    return ybr.round().clip(0, 2**bits - 1).astype(rgb.dtype)


def stored_as(samples, syntax, photometric, bits, *, planar=0, fragments=1, **tags):
    """Return a dataset of `samples`, whose first axis is frames, stored with no conversion."""
    is_colour = samples.ndim == 4
    dataset = dicom(np.zeros(samples.shape[:3], np.uint8)[0 if len(samples) == 1 else ...])
    dataset.PhotometricInterpretation, dataset.SamplesPerPixel = photometric, 3 if is_colour else 1
    dataset.BitsAllocated = 8 * samples.itemsize
    dataset.BitsStored, dataset.HighBit = bits, bits - 1
    dataset.PixelRepresentation = int(samples.dtype.kind == "i")
    if is_colour:
        dataset.PlanarConfiguration = planar
    dataset.file_meta.TransferSyntaxUID = syntax
    if syntax.is_compressed:
        streams = [_compress(frame, syntax, photometric, bits) for frame in samples]
        dataset.add_new("PixelData", "OB", encapsulate(streams, fragments, has_bot=fragments == 1))
    else:
        if photometric == "YBR_FULL_422":
            samples = samples.reshape(-1, 6)[:, [0, 3, 1, 2]]
        elif planar:
            samples = np.moveaxis(samples, -1, 1)
        data = samples.astype(samples.dtype.newbyteorder("<")).tobytes()
        data += bytes(len(data) % 2)
        if not syntax.is_little_endian:
            data = np.frombuffer(data, "u2").byteswap().tobytes()
        dataset.add_new("PixelData", "OW", data)
    dataset.update(tags)
    return dataset


def _compress(frame, syntax, photometric, bits):
    if syntax == uid.RLELossless:
        grey = frame.ndim == 2
        return get_encoder(syntax).encode(
            frame,
            encoding_plugin="pydicom",
            rows=frame.shape[0],
            columns=frame.shape[1],
            number_of_frames=1,
            samples_per_pixel=1 if grey else 3,
            planar_configuration=0,
            photometric_interpretation="MONOCHROME2" if grey else "RGB",
            bits_allocated=8 * frame.itemsize,
            bits_stored=8 * frame.itemsize,
            pixel_representation=int(frame.dtype.kind == "i"),
        )
    if syntax == uid.HTJ2KLossless:
        return imagecodecs.htj2k_encode(frame, reversible=True, rgb=photometric == "YBR_RCT")
    if syntax == uid.JPEG2000Lossless:
        transforms = photometric == "YBR_RCT"
        return imagecodecs.jpeg2k_encode(
            frame, codecformat="j2k", reversible=True, bitspersample=bits, mct=transforms
        )
    unsigned = frame.view(f"u{frame.itemsize}") & (2**bits - 1)
    if syntax == uid.JPEGLSLossless:
        return imagecodecs.jpegls_encode(unsigned)
    space = "GRAYSCALE" if frame.ndim == 2 else "RGB"
    if syntax == uid.JPEGLosslessSV1:
        options = {"lossless": True, "predictor": 1}
    else:
        space = "YCbCr" if photometric.startswith("YBR") else space
        options = {"level": 100, "subsampling": "422" if photometric.endswith("422") else "444"}
    return imagecodecs.jpeg8_encode(
        unsigned, colorspace=space, outcolorspace=space, bitspersample=bits, **options
    )


def add_palette(dataset, table, *, declared_bits=16, first=0):
    """Give a dataset a table of (entries, 3), whose dtype is that of the stored entries."""
    dataset.PhotometricInterpretation = "PALETTE COLOR"
    for name, entries in zip(("Red", "Green", "Blue"), table.T, strict=True):
        descriptor = [len(table) % 2**16, first, declared_bits]
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", descriptor)
        data = entries.astype(table.dtype.newbyteorder("<")).tobytes()
        if not dataset.file_meta.TransferSyntaxUID.is_little_endian:
            data = np.frombuffer(data, "u2").byteswap().tobytes()
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", data)
    return dataset


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def video_bytes(frames, container="mp4", codec="libx264", *, times=None, prepare=None, **options):
    """Return RGB frames as video at 25 a second, or starting at `times`, in milliseconds."""
    content, tick = io.BytesIO(), Fraction(1, 1000 if times else 25)
    with av.open(content, "w", format=container, options=options) as output:
        quality = {"crf": "4"} if codec.startswith("lib") else {}
        stream = output.add_stream(codec, rate=25, options={"bf": "0", **quality})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames.shape[1:3]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.time_base, encoder.thread_count = tick, 1
        conversion = (prepare and prepare(stream)) or {}
        packets = []
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame = frame.reformat(format=encoder.pix_fmt, **conversion)
            frame.pts, frame.time_base = times[index] if times else index, tick
            packets += stream.encode(frame)
        for index, packet in enumerate(packets + stream.encode()):
            packet.duration = times[index + 1] - times[index] if times else 1
            output.mux(packet)
    return content.getvalue()
