from fractions import Fraction

import av
import numpy as np
import pytest
from file_cases import video_bytes
from scan_cases import dicom, save

from kpca_nlm.io import read_scan, write_scan

PATCHES = np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [128, 128, 128]]], np.uint8)
FRAMES = np.stack([PATCHES.repeat(16, 0).repeat(24, 1)] * 4)
SUFFIXES = ["mp4", "mov", "mkv", "avi", "webm"]


def patches(frame):
    """Return the colour in the middle of each quarter."""
    rows, columns = frame.shape[:2]
    return frame[rows // 4 :: rows // 2, columns // 4 :: columns // 2].astype(int)


def converted(tmp_path, content, suffix, source_suffix="mp4"):
    (source := tmp_path / f"in.{source_suffix}").write_bytes(content)
    scan = read_scan(source)
    write_scan(tmp_path / f"out.{suffix}", scan.frames(), like=scan)
    return tmp_path / f"out.{suffix}"


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_video_is_turned_and_mirrored_as_players_show_it(tmp_path, turns, mirrored):
    content = video_bytes(
        FRAMES, prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored)
    )
    (tmp_path / "in.mp4").write_bytes(content)
    expected = np.rot90(PATCHES, turns)[:, :: -1 if mirrored else 1]
    assert np.abs(patches(read_scan(tmp_path / "in.mp4").frame()) - expected).max() < 5


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("extent", [1, 2])
def test_colours_and_their_tags_are_kept(tmp_path, suffix, extent):
    def tag(stream):
        encoder = stream.codec_context
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = 1
        encoder.color_range = extent
        return {"dst_colorspace": "ITU709", "dst_color_range": extent}

    with av.open(converted(tmp_path, video_bytes(FRAMES, prepare=tag), suffix)) as result:
        frame = next(result.decode(video=0))
    assert np.abs(patches(frame.to_ndarray(format="rgb24")) - PATCHES).max() < 6
    if suffix not in ("mkv", "avi"):  # These two hold RGB.
        assert (frame.colorspace, frame.color_primaries, frame.color_range) == (1, 1, extent)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("container", "source_suffix"), [("mp4", "mp4"), ("matroska", "mkv")])
@pytest.mark.parametrize("times", [[0, 30, 100, 120, 400], [0, 200, 400, 420, 440]])
def test_a_varying_rate_keeps_its_times_and_length(
    tmp_path, suffix, container, source_suffix, times
):
    content = video_bytes(FRAMES, container, times=times)
    with av.open(converted(tmp_path, content, suffix, source_suffix)) as result:
        assert result.duration / 1000 == pytest.approx(times[-1], abs=2)
        starts = [1000 * frame.time for frame in result.decode(video=0)]
    assert len(starts) == 4
    assert suffix == "avi" or starts == pytest.approx(times[:-1], abs=1)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pixels_that_are_not_square_keep_the_picture_s_shape(tmp_path, suffix):
    def stretch(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    with av.open(converted(tmp_path, video_bytes(FRAMES, prepare=stretch), suffix)) as result:
        stream = result.streams.video[0]
        frame = next(result.decode(stream))
        assert frame.width * (stream.sample_aspect_ratio or 1) / frame.height == 2


@pytest.mark.parametrize(
    ("suffix", "container", "codec", "options"),
    [
        ("mkv", "matroska", "ffv1", {}),
        ("mkv", "matroska", "libx264", {}),
        ("webm", "webm", "libvpx", {}),
        ("avi", "avi", "mjpeg", {}),
        ("avi", "avi", "rawvideo", {}),
        ("mp4", "mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_cut_video_is_refused_with_both_counts(tmp_path, suffix, container, codec, options):
    noise = np.random.default_rng(0).integers(256, size=(20, 48, 64, 3), dtype=np.uint8)
    content, path = video_bytes(noise, container, codec, **options), tmp_path / f"in.{suffix}"
    path.write_bytes(content)
    assert read_scan(path).n_frames == 20
    for share in (0.5, 0.9):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(ValueError, match=r"cut short: it holds 1?\d of its 20 frames"):
            read_scan(path)


@pytest.mark.parametrize("missing", [30, 300, 600, 1000])
def test_a_video_that_is_cut_in_its_closing_index_is_called_cut(tmp_path, missing):
    noise = np.random.default_rng(0).integers(256, size=(20, 48, 64, 3), dtype=np.uint8)
    content = video_bytes(noise, "mp4", "libx264")
    (path := tmp_path / "in.mp4").write_bytes(content[: content.rindex(b"udta") - 4 - missing])
    with pytest.raises(ValueError, match="cut short"):
        read_scan(path)


def test_matroska_refuses_16_bits_whose_shape_it_would_lose(tmp_path):
    scan = read_scan(save(dicom(np.zeros((8, 8), "u2"), PixelAspectRatio=[2, 1]), tmp_path / "in"))
    with pytest.raises(ValueError, match="not square"):
        write_scan(tmp_path / "a.mkv", scan.frames(), like=scan)


@pytest.mark.parametrize(("suffix", "bits"), [("mkv", 8), ("avi", 8), ("avi", 16)])
@pytest.mark.parametrize("shape", [(3, 33, 47), (3, 33, 47, 3)])
def test_lossless_video_is_exact_whatever_the_shape_of_its_pixels(tmp_path, suffix, shape, bits):
    frames = np.random.default_rng(0).integers(2**bits, size=shape, dtype=f"uint{bits}")
    source = dicom(frames, "RGB" if len(shape) == 4 else "MONOCHROME2", PixelSpacing=[0.2, 0.3])
    write_scan(tmp_path / f"a.{suffix}", frames, like=read_scan(save(source, tmp_path / "in")))
    for index, frame in enumerate(read_scan(tmp_path / f"a.{suffix}").frames()):
        assert (np.atleast_3d(frame) == np.atleast_3d(frames[index])).all()
    assert index == 2
    with av.open(tmp_path / f"a.{suffix}") as result:
        assert float(result.streams.video[0].sample_aspect_ratio) == 1.5


def test_a_live_recording_which_states_no_length_is_read(tmp_path):
    (tmp_path / "in.webm").write_bytes(video_bytes(FRAMES, "webm", "libvpx", live="1"))
    assert read_scan(tmp_path / "in.webm").n_frames == 4


def test_a_title_that_is_not_utf_8_does_not_stop_a_video(tmp_path):
    content = video_bytes(FRAMES, "avi", "mjpeg", prepare=lambda s: s.metadata.update(title="Cxur"))
    assert b"Cxur" in content
    (tmp_path / "in.avi").write_bytes(content.replace(b"Cxur", b"C\x9cur"))
    assert read_scan(tmp_path / "in.avi").n_frames == 4
