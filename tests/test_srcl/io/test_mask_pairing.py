import cProfile
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from srcl._common.resume import content_key
from srcl.io import TableOptions, read_grade_table, read_inputs

# The photograph, its disc and its cup, as public sets name them.
LAYOUTS = {
    "ORIGA": ("Images/00{}.jpg", "Masks/00{}.mat", None),
    "REFUGE": ("Images/Glaucoma/g000{}.jpg", "Masks/Disc_Cup_Masks/Glaucoma/g000{}.bmp", None),
    "Drishti-GS": (
        "Images/GLAUCOMA/drishtiGS_00{}.png",
        "Masks/drishtiGS_00{0}/SoftMap/drishtiGS_00{0}_ODsegSoftmap.png",
        "Masks/drishtiGS_00{0}/SoftMap/drishtiGS_00{0}_cupsegSoftmap.png",
    ),
    "a grader's number": ("Images/Im{}.png", "Masks/Im{}-1-Disc-T.png", "Masks/Im{}-1-Cup-T.png"),
    "a folder for each": ("Images/{}.jpg", "Masks/Disc/{}.tif", "Masks/Optic Cup/{}.tif"),
    "abbreviations": ("Images/p{}_OD.jpg", "Masks/p{}_OD_od.png", "Masks/p{}_OD_oc.png"),
    "one word": ("Images/{}.jpg", "Masks/0{}_mask.png", None),
    "a folder for each patient": ("Images/p{}/left.jpg", "Masks/p{}/left.png", None),
    "patients and kinds": ("Images/{}/OD.jpg", "Masks/OD/0{}/OD.png", "Masks/OC/0{}/OD.png"),
    "patients and visits": ("Images/{}/2/OS/a.jpg", "Masks/{}/2/OS/masks/a.png", None),
    "a folder of any name": ("Images/{}.jpg", "Masks/final/{}.png", None),
    "PAPILA": ("Images/R{}OD.jpg", "Masks/R{}OD_disc_exp1.txt", "Masks/R{}OD_cup_exp1.txt"),
    "side by side": ("Images/{0}/{0}.jpg", "Images/{0}/{0}_disc.bmp", "Images/{0}/{0}_seg_cup.bmp"),
    "side by side, in MATLAB": ("Images/{}.jpg", "Images/{}.mat", None),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    return [Path(name).absolute() for name in names]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_public_set_is_paired_by_name_with_a_table_or_without(layout):
    files, discs, cups = (
        pattern and make(*map(pattern.format, (1, 12, 2))) for pattern in LAYOUTS[layout]
    )
    Path("t.csv").write_text("\n".join(["Filename", *map(str, files)]))
    for source in ("Images", "t.csv"):
        table = read_grade_table(source, mask_folder=LAYOUTS[layout][1].split("/")[0])
        order = [table.files.index(file) for file in files]
        assert (len(table.files), table.grades) == (3, None)
        assert [table.masks[i] for i in order] == discs
        assert (table.cups and [table.cups[i] for i in order]) == cups


def test_cups_come_from_a_column_or_from_a_folder_of_their_own():
    _, disc, cup = make("a.jpg", "outer/a.png", "inner/a.png")
    Path("t.csv").write_text("file,disc,cup\na,outer/a.png,inner/a.png\n")
    by_column = read_grade_table("t.csv")
    Path("t.csv").write_text("file,grade\na,0.5\n")
    by_name = read_grade_table("t.csv", mask_folder="outer", cup_folder="inner")
    assert by_column.masks == by_name.masks == [disc]
    assert by_column.cups == by_name.cups == [cup]
    assert (by_column.grades, by_name.grades.tolist()) == (None, [0.5])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("i/1.jpg m/12.png m/1_2_mask.png", "'1' was not found"),
        ("i/1.jpg m/1_cup.png", "'1' was not found"),
        ("i/1.jpg m/1_disc_a.png m/1_disc_b.png", "may be 1_disc_a.png or 1_disc_b.png"),
        ("i/p1/left.jpg i/p2/left.jpg m/left.png", "would share"),
        ("i/p1/left.jpg i/p2/left.jpg m/p1/left.png", "1 of its .*\n.*p2.*not found"),
        ("i/p1/OD.jpg m/smith/OD.png", "not found"),
        ("i/p1/7.jpg m/p2/7.png", "not found"),
        ("i/2/1.jpg m/1/1.png", "not found"),
        ("i/p1/2024/7.jpg m/p2/2024/7.png", "not found"),
        ("i/p1/OS/7.jpg i/p1/OD/8.jpg m/p1/OD/7.png m/p1/OD/8.png", "1 of its .*\n.*not found"),
        ("i/doe/7.jpg i/roe/8.jpg m/roe/7.png m/roe/8.png", "1 of its .*\n.*doe.*not found"),
        ("i/doe/7.jpg m/roe/7.png m/poe/7.png", "may be"),
        ("i/7.jpg i/7_OD.jpg m/7_OD.png", "1 of its .*\n.*'7' was not found"),
    ],
)
def test_a_photograph_never_gets_a_doubtful_mask(files, cause):
    make(*files.split())
    with pytest.raises(ValueError, match=cause):
        read_grade_table("i", mask_folder="m")


def test_a_folder_needs_masks():
    make("i/1.jpg")
    with pytest.raises(ValueError, match=r"holds no grades.*mask_folder="):
        read_grade_table("i")


def masks_of(folder):
    [table] = read_inputs(folder, TableOptions(mask_folder="m"))
    return [row.unreadable or row.mask for row in table.rows]


def test_outlines_that_srcl_wrote_go_to_their_own_photographs_alone():
    files = make("mon/1.jpg", "tue/1.jpg", "tue/1.png", "wed/1.jpg")
    masks = make("m/1.png", "m/tue/1.png", "m/tue/1.png.png")
    for file, mask in zip(files, masks, strict=False):
        file.write_text(str(file))
        stamp = PngImagePlugin.PngInfo()
        stamp.add_text("srcl photograph", content_key([file]))
        Image.new("L", (8, 8)).save(mask, pnginfo=stamp)
    assert masks_of("mon") + masks_of("tue") == masks
    assert masks_of("wed") == ["the mask 1.png was drawn on another photograph"]


def test_a_picture_is_preferred_to_points():
    _, _, picture = make("i/1.jpg", "m/1.txt", "m/1_mask.png")
    assert masks_of("i") == [picture]


@pytest.mark.parametrize("mask", ["m/P{}/2024/OD.png", "m/Q{}/2024/OD.png"])
def test_the_work_of_pairing_grows_with_the_number_of_patients(mask):
    def count_calls(patients):
        make(*(name.format(i) for i in patients for name in ("i/P{}/2024/OD.jpg", mask)))
        with cProfile.Profile() as profile:
            masks_of("i")
        return sum(entry.callcount for entry in profile.getstats())

    count_calls(range(1))
    assert count_calls(range(10)) * 11 > count_calls(range(100))


def test_gif_and_jfif_are_photographs():
    files = make("i/a.gif", "i/b.JFIF")
    assert [row.file for row in read_inputs("i")[0].rows] == files
