import codecs
import csv
import datetime
import io
import re
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from srcl.io import TableOptions, read_grade_table, read_inputs

NAMES = ["images/001.png", "images/002.png", "images/Müller.png"]
GRADES = [0.5, 1.25, 4.0]
ROWS = [["file", "grade", "group"], *zip(NAMES, GRADES, ["p1", "p1", "p2"], strict=True)]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
GERMAN = CLEAN.replace(",", ";").replace("0.5", "0,5").replace("1.25", "1,25").replace("4.0", "4")


@pytest.fixture
def read(tmp_path):
    """Read text, bytes or sheets of rows as a table beside three photographs."""
    (tmp_path / "images").mkdir()
    for name in NAMES:
        (tmp_path / name).touch()

    def read(content, **options):
        path = tmp_path / ("t.xlsx" if isinstance(content, dict) else "t.csv")
        if isinstance(content, dict):
            save_workbook(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_grade_table(path, **options)

    return read


def save_workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def assert_clean(table, folder):
    assert len(table.files) == len(NAMES)
    assert all(file.samefile(folder / name) for file, name in zip(table.files, NAMES, strict=True))
    assert table.grades.tolist() == GRADES
    assert table.groups == ["p1", "p1", "p2"]


AS_SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("1.25", '"1,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "padding": CLEAN.replace(",", " ,\xa0"),
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Cataract grades, by file; 2024\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "header case": CLEAN.replace("file,grade,group", "File,GRADE,Group"),
    "usual names": CLEAN.replace("file,grade,group", "Image Name,Grade (0-5),Patient_ID"),
    "wrapped header": CLEAN.replace("file,", '"File\nname",'),
    "repeated header": CLEAN.replace("images/002", "file,grade,group\nimages/002"),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("group,", "group"),
    "backslashes": CLEAN.replace("/", "\\"),
    "no extensions": CLEAN.replace(".png", ""),
    "lost zeros": CLEAN.replace("001.png", "1").replace("002.png", "2.0"),
    "file case": CLEAN.replace("images/001.png", "Images/001.PNG"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "an empty column of groups": CLEAN.replace("\n", ",\n").replace("group,", "patient,group"),
    "empty columns": CLEAN.replace("\n", ",,,\n").replace("group,,,", "group,split,eye,mask"),
    "sizes of disc and cup": CLEAN.replace("\n", ",9,4\n").replace("group,9,4", "group,disc,cup"),
    "group case": CLEAN.replace("1.25,p1", "1.25,P1"),
    "full-width digits": CLEAN.replace("1.25", "\uff11\uff0e\uff12\uff15"),
    "workbook": {"Sheet": ROWS},
    "workbook with cover": {"About": [["Grades"]], "Data": [["Title"], [], *ROWS]},
    "workbook of text": {"Sheet": [line.split(";") for line in GERMAN.splitlines()]},
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_reads_like_the_clean_one(read, tmp_path, form):
    assert_clean(read(AS_SAVED[form]), tmp_path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "mac-roman"])
def test_another_encoding_is_asked_for_and_then_read(read, tmp_path, encoding):
    with pytest.raises(ValueError, match="encoding="):
        read(CLEAN.encode(encoding))
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding), tmp_path)


def test_options_name_the_columns_and_the_folder(read, tmp_path):
    text = CLEAN.replace("file,grade,group", "Bild,Wert,Fall").replace("images/", "")
    columns = {"file_column": "bild", "grade_columns": "WERT", "group_column": "Fall"}
    assert_clean(read(text, image_folder=tmp_path / "images", **columns), tmp_path)
    assert read(CLEAN, group_column="").groups is None


def test_names_may_start_from_the_working_folder(read, tmp_path, monkeypatch):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "t.csv").write_text(CLEAN, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    assert_clean(read_grade_table("tables/t.csv"), tmp_path)


@pytest.mark.skipif("os.name == 'nt'")
def test_paths_of_another_machine_are_followed_from_the_image_folder(read, tmp_path):
    text = CLEAN.replace("images/", "D:\\study\\Images\\")
    assert_clean(read(text, image_folder=tmp_path / "images"), tmp_path)
    with pytest.raises(ValueError, match="3 of its rows"):
        read(text.replace("Images", "visit2"), image_folder=tmp_path / "images")


@pytest.mark.parametrize("root", ["/", "\\", "D:\\", "\\\\server\\share\\", "/home/gone/{}/"])
def test_a_rooted_name_is_sought_below_the_image_folder(read, tmp_path, root):
    text = CLEAN.replace("images/", root.format(tmp_path.name) + "images/")
    assert_clean(read(text, image_folder=tmp_path), tmp_path)
    assert_clean(read(text.replace("images/", "images\\")), tmp_path)


def test_a_missing_file_of_a_folder_that_is_here_is_not_taken_from_its_namesake(read, tmp_path):
    (tmp_path / "visit2" / "images").mkdir(parents=True)
    text = CLEAN.replace("images/", f"{tmp_path}/visit2/images/")
    with pytest.raises(ValueError, match="3 of its rows"):
        read(text, image_folder=tmp_path / "images")


@pytest.mark.parametrize("options", [{}, {"group_column": "patient_id"}])
def test_an_empty_column_of_patients_counts_as_none(read, options):
    assert read("file,grade,patient_id\nimages/001,1,\nimages/002,2,\n", **options).groups is None


@pytest.mark.parametrize("name", ["mean", "Total", "sum", "median"])
def test_a_picture_may_be_named_like_a_sum(read, tmp_path, name):
    (tmp_path / f"{name}.png").touch()
    assert read(f"file,grade\nimages/001,1\n{name},1\n").files[1].name == f"{name}.png"


def test_a_row_of_numbers_is_refused_as_a_sum_only_if_it_is_one(read):
    text = "id,grade,x\na,1,5\nb,1,6\nc,2,7\n"
    for last in ("Total,4,18", "Mean,1.33,6"):
        with pytest.raises(ValueError, match=r"row 5: .*sums up"):
            read(text + last, features=True)
    with pytest.warns(UserWarning, match="Row 5 is read as a reference"):
        assert read(text + "mean,3,9", features=True).names[-1] == "mean"


@pytest.mark.parametrize(
    ("right", "left"), [("RE", "LE"), ("re", "l.e."), ("Right eye", "left_eye"), ("OD", "os")]
)
def test_spellings_of_the_eye(read, right, left):
    table = read(f"file,grade,eye\nimages/001,1,{right}\nimages/002,2,{left}\n")
    assert table.eyes == ["right", "left"]


def test_a_grade_out_of_range_names_its_row_even_where_an_average_would_hide_it(read):
    text = "file,grader 1,grader 2\nimages/001,0.5,1.2\nimages/002,0.4,0.4\nimages/Müller,-1,\n"
    with pytest.raises(ValueError, match=r"(?s)row 2: .*1\.2 is outside.*row 4: .*-1 is outside"):
        read(text, grade_range=(0, 1))
    with pytest.warns(UserWarning, match="Skipped 2"):
        assert read(text, grade_range=(0, 1), skip_ungradable=True).grades.tolist() == [0.4]


def test_named_classes_count_from_zero_in_the_order_given(read):
    text = "file,grader1,grader2\nimages/001, SEVERE,mild\nimages/002,none,\n"
    assert read(text, classes=["none", "mild", "severe"]).grades.tolist() == [1.5, 0]
    with pytest.raises(
        ValueError, match=r"row 2: .*'SEVERE' is none of the classes 'none', 'mild'"
    ):
        read(text, classes=["none", "mild"])
    with pytest.raises(ValueError, match="in order with classes="):
        read(text)
    assert read(CLEAN, classes=[0, 2, 4]).grades.tolist() == GRADES


@pytest.mark.filterwarnings("ignore:Averaged")
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("file,Grader 1,Grader 2\nimages/001,1,2\nimages/002,3,\n", ["Grader 1", "Grader 2"]),
        ("file,grade,grade1,grade2\nimages/001,9,1,2\nimages/002,9,3,x\n", ["grade1", "grade2"]),
        ("file,rater,grade\nimages/001,A,1\nimages/002,A,3\nimages/001,B,2\n", ["A", "B"]),
        ("file,grade\nimages/001,1\nimages/002,3\nimages/001,2\n", ["reading 1", "reading 2"]),
    ],
)
def test_each_graders_own_grades_are_kept(read, text, names):
    table = read(text)
    assert table.grader_names == names
    np.testing.assert_array_equal(table.grader_grades, [[1, 2], [3, np.nan]])
    assert read(CLEAN).grader_grades is None


def test_other_columns_are_kept_as_written(read):
    header = ["file", "grade", "note", None, "note", "seen", None]
    table = read({"A": [header, [NAMES[0], 1, "007", 2.5, "b", datetime.date(2024, 5, 4)]]})
    expected = {"note": ["007"], "column 4": ["2.5"], "note 2": ["b"], "seen": ["2024-05-04"]}
    assert table.other_columns == expected
    table = read("grade,ill,x\n1,0,5\n2,1,6\n", features=True, not_features="ILL")
    assert (table.feature_names, table.other_columns) == (["x"], {"ill": ["0", "1"]})


def test_embeddings_in_an_npy_file_are_paired_with_the_rows_before_any_is_skipped(read, tmp_path):
    vectors = np.asfortranarray(np.arange(6, dtype=">f2").reshape(3, 2))
    np.save(tmp_path / "x.npy", vectors)
    with pytest.warns(UserWarning, match="Skipped 1"):
        table = read(
            "grade,age\n1,50\n,60\n3,70\n", feature_file=tmp_path / "x.npy", skip_ungradable=True
        )
    assert table.features.tolist() == [[0, 1], [4, 5]]
    assert table.other_columns == {"age": ["50", "70"]}


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 4)), "2 rows of features, and .* has 3"),
        (np.zeros((3, 4, 4)), r"shape \(3, 4, 4\)"),
        (np.zeros((3, 2), complex), "complex"),
        (np.full((3, 2), None), "not a whole NPY file of numbers"),
        (np.array([[0, 1], [0, np.nan], [1, 1]]), "row 3: .*index 1 is nan"),
    ],
)
def test_embeddings_that_do_not_fit_name_the_cause(read, tmp_path, array, cause):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(ValueError, match=cause):
        read(CLEAN, feature_file=tmp_path / "x.npy")


LABELS = st.text("abé中 ,;|\"'=\n", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    rows=st.lists(st.tuples(st.integers(-999, 999), LABELS), min_size=3, max_size=3),
    order=st.permutations(range(4)),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    above=st.lists(st.sampled_from([[], ["Grades, 2024"], ["Site", "Oslo"]]), max_size=3),
    case=st.sampled_from([str.upper, str.title, str.lower]),
)
def test_what_a_csv_writer_saves_comes_back(
    read, tmp_path, rows, order, separator, mark, quoting, line_end, encoding, above, case
):
    notes = [re.sub(" +\n", "\n", note) for _, note in rows]  # The reader trims each line.
    cells = [list(map(case, ["file", "grade", "eye", "note"]))]
    for name, (hundredths, _), note in zip(NAMES, rows, notes, strict=True):
        cells.append([name, f"{hundredths / 100:.2f}".replace(".", mark), "LE", note])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerows(above + [[row[i] for i in order] for row in cells])
    table = read(text.getvalue().encode(encoding))
    assert table.files == [tmp_path / name for name in NAMES]
    assert table.grades.tolist() == [hundredths / 100 for hundredths, _ in rows]
    assert (table.eyes, table.other_columns) == (["left"] * 3, {case("note"): notes})


def test_graders_are_averaged_across_columns_and_rows(read):
    wide = "file,Grader 1,Grader 2,Lee\nimages/001,1,2,6\nimages/002,,3,5\n"
    assert read(wide).grades.tolist() == [1.5, 3]
    assert read(wide, grade_columns=["grader_1", "Lee"]).grades.tolist() == [3.5, 5]
    with pytest.warns(UserWarning, match="Averaged .* 'images/001'"):
        table = read("file,grade\nimages/001,1\nimages/002,5\n./images/001.png,2\n")
    assert table.grades.tolist() == [1.5, 5]


BAD_ROWS = CLEAN + "gone.png,2,p3\nimages/001.png,,p1\nimages/002.png,cloudy,p1\n"


def test_one_error_lists_every_bad_row(read):
    with pytest.raises(ValueError, match="3 of its rows") as caught:
        read(BAD_ROWS)
    lines = str(caught.value).splitlines()
    assert lines[1].startswith("  row 5: the photograph 'gone.png' was not found")
    assert lines[2] == "  row 6: 'images/001.png': the grade is empty"
    assert lines[3] == "  row 7: 'images/002.png': the grade 'cloudy' is not a number"
    with pytest.raises(ValueError, match=r"(?s)row 104: .*and rows 105-304\n"):
        read(CLEAN + "gone.png,2,p3\n" * 300)


def test_each_kind_of_bad_row_is_skipped_only_by_its_own_option(read, tmp_path):
    with pytest.raises(ValueError, match="1 of its rows"):
        read(BAD_ROWS, skip_ungradable=True)
    with pytest.raises(ValueError, match="2 of its rows"):
        read(BAD_ROWS, skip_unreadable=True)
    with pytest.warns(UserWarning, match="Skipped 3"):
        assert_clean(read(BAD_ROWS, skip_ungradable=True, skip_unreadable=True), tmp_path)


def test_a_row_of_totals_is_skipped_by_the_option_that_the_error_advises(read, tmp_path):
    with pytest.raises(ValueError, match="skip_unreadable=True leaves out"):
        read(CLEAN + "Total,5.75,\n")
    with pytest.warns(UserWarning, match="row 5: .*'Total' was not found"):
        assert_clean(read(CLEAN + "Total,5.75,\n", skip_unreadable=True), tmp_path)
    with pytest.raises(ValueError, match="group is empty"):
        read(CLEAN.replace("p2", ""), skip_unreadable=True, skip_ungradable=True)


@pytest.mark.parametrize("name", ["t.xlsx", "t.tsv"])
def test_a_failed_export_is_called_empty_and_not_damaged(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=r"is empty$"):
        read_grade_table(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("file,grade\n", "no rows below"),
        ("file,score\na,1\n", "'file', 'score'; name it with grade_columns="),
        ("file,grade (left),grade (right)\na,1,2\n", "could each be the grade column"),
        (CLEAN.replace("0.5", "0,5"), "row 2: .*4 cells under a header of 3"),
        ("file,grade,note\nimages/001,1,\nimages/002,4,5,\n", "row 3: .*4 cells"),
        ('file,grade,note\nimages/001,1,"5 mm\nimages/002,2,\n', "row 2: .*quotation"),
        ("file;grade\nimages/001;1,234\n", "row 2: '1,234' may mean 1.234 or 1234"),
        ("file;grade\nimages/001;1.234\nimages/002;0,5\n", "'1.234' may mean"),
        (CLEAN.replace("0.5", "nan"), "'nan' is not a number"),
        (CLEAN.replace("0.5", "1e999"), "'1e999' is not a number"),
        (CLEAN.replace("0.5", "1_0"), "'1_0' is not a number"),
        (CLEAN.replace("p2", ""), "row 4: .*group is empty"),
        (CLEAN + "images/001,2,p9\n", "also in row 2, with another group"),
        (CLEAN + "Total,5.75,\n", "row 5: .*'Total' was not found"),
        ("file,grade\nimages/001,\n", "no grade column with anything in it"),
        ("file,grade,eye\nimages/001,1,both\n", "the eye .* not 'both'"),
        ("file,grade,split\nimages/001,1,trian\n", "the split 'trian'"),
        ("file,grade,split\nimages/001,1,train\nimages/002,1,3\n", "mixes fold numbers"),
        ("file,grade,mask\nimages/001,1,images/001\n", "the photograph itself"),
        ({"A": ROWS, "B": ROWS}, "sheet="),
        ({"A": [ROWS[0], [NAMES[0], datetime.date(2024, 5, 4), "p"]]}, "2024-05-04.* not a number"),
    ],
)
def test_what_cannot_be_read_one_way_names_its_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        read(content)
    assert " --" not in str(caught.value)


def test_ambiguity_is_settled_by_other_rows_or_by_an_option(read, tmp_path):
    text = "file;grade\nimages/001;1,234\n"
    assert read(text + "images/002;0,5\n").grades.tolist() == [1.234, 0.5]
    assert read(text, decimal=",").grades.tolist() == [1.234]
    assert read(text, decimal=".").grades.tolist() == [1234]
    assert_clean(read({"A": ROWS[:2], "B": ROWS}, sheet="b"), tmp_path)


def test_a_name_that_fits_two_files_is_refused(read, tmp_path):
    (tmp_path / "images" / "001.jpg").touch()
    with pytest.raises(ValueError, match=r"may be 001\.jpg or 001\.png"):
        read(CLEAN.replace(".png", ""))


def test_eyes_splits_and_masks(read, tmp_path):
    (tmp_path / "masks").mkdir()
    for name in ("001.mat", "002.png"):
        (tmp_path / "masks" / name).touch()
    text = "file,grade,eye,split,mask\nimages/001,1,O.D.,Training,masks/001\nimages/002,2,,B,\n"
    table = read(text)
    assert (table.eyes, table.splits) == (["right", None], ["train", "test"])
    assert table.masks == [tmp_path / "masks" / "001.mat", None]
    by_name = read(text, mask_column="", mask_folder=tmp_path / "masks")
    assert [mask.name for mask in by_name.masks] == ["001.mat", "002.png"]


def test_only_features_become_features(read):
    text = ",id,patient,site,e0,e1,grade,grader2\n0,7,1,Oslo,0.5,1e-3,2,2\n1,8,2,Rome,-1,4,3,3\n"
    with pytest.warns(UserWarning, match="'site'"):
        table = read(text, features=True)
    assert (table.names, table.feature_names) == (["7", "8"], ["e0", "e1"])
    assert table.features.tolist() == [[0.5, 0.001], [-1, 4]]
    assert read(text, feature_columns="*1").features.tolist() == [[0.001], [4]]
    with pytest.raises(ValueError, match="row 3: '8': no number under 'e0'"):
        read(text.replace("-1", "n/a"), features=True)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_numbers_come_back_to_the_last_bit(read, values, with_commas):
    text = "grade;x\n" + "".join(f"0.5;{value!r}\n" for value in values)
    table = read(text.replace(".", ",") if with_commas else text, feature_columns="x")
    np.testing.assert_array_equal(table.features[:, 0], values)


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, len(CLEAN)), st.text(',;"\t\n\r\0\\/.:C1 é', min_size=1, max_size=4))
def test_a_slip_of_the_keyboard_gives_a_table_or_a_message(read, tmp_path, place, typed):
    try:
        table = read(CLEAN[:place] + typed + CLEAN[place:])
    except ValueError as error:
        assert str(error).startswith(str(tmp_path))
    else:
        assert len(table.grades) == 3 and np.isfinite(table.grades).all()


def test_limits(read, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="limit of 1,000,000 rows"):
        read("file,grade\n" + "a,1\n" * 1_000_001)
    save_workbook(tmp_path / "packed.xlsx", {"A": ROWS})
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 200_000)
    monkeypatch.setattr("srcl.io.tables._cells.MAX_BYTES", 100_000)
    with pytest.raises(ValueError, match="limit of 100,000"):
        read_grade_table(tmp_path / "packed.xlsx")


@pytest.mark.parametrize(("name", "cause"), [("a.xlsx", "not a readable"), ("a.xls", "as XLSX")])
def test_other_spreadsheet_files_are_refused(tmp_path, name, cause):
    (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(ValueError, match=cause):
        read_grade_table(tmp_path / name)


RNG = np.random.default_rng(0)
PAIRS = np.arange(60) // 2
IDENTIFIERS = {
    "Akte": RNG.integers(10**7, 10**8, 60),
    "Dossier": RNG.integers(1000, 9999, 30)[PAIRS],
    "Geboren": [f"19{year}0301" for year in RNG.integers(40, 80, 60)],
    "Lfd": range(1, 61),
    "Rang": RNG.permutation(60),
    "Fall": RNG.choice(900, 30, replace=False)[PAIRS],
    "Person": RNG.permutation(PAIRS + 101),
    "Proband": np.sort(RNG.choice(500, 12, replace=False)).repeat(5),
    "Kennung": [f"{number:03}" for number in RNG.integers(9, size=60)],
    "Kasse": ["A17", *RNG.integers(10**5, 10**6, 59)],
    "Site No.": RNG.integers(4, size=60),
    "cameraID": RNG.integers(4, size=60),
    "ExamDate": RNG.uniform(45000, 46000, 60),
}
MEASUREMENTS = {
    "age": RNG.integers(40, 85, 30)[PAIRS],
    "IOP": RNG.normal(17, 4, 60).round(),
    "thickness": RNG.normal(545, 30, 60).round(),
    "Number of drusen": RNG.poisson(6, 60),
    "fluid": RNG.integers(2, size=60),
    "LIPID": RNG.integers(2, size=60),
    "stage": np.arange(60) // 12,
    "area": RNG.uniform(2000, 9000, 60),
    **{f"count_{i}": RNG.integers(1000, 9000, 60) for i in range(3)},
}


def table_of(columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_an_identifier_is_no_feature_whatever_it_is_called(read, name):
    text = table_of({name: IDENTIFIERS[name], "grade": PAIRS, **MEASUREMENTS})
    with pytest.warns(UserWarning, match="look like identifiers.*feature_columns="):
        table = read(text, features=True)
    assert table.feature_names == list(MEASUREMENTS)
    assert table.other_columns == {name: list(map(str, IDENTIFIERS[name]))}


def test_a_named_column_is_a_feature_and_so_are_those_that_a_model_needs(read, tmp_path):
    text = table_of({"Akte": IDENTIFIERS["Akte"], "age": MEASUREMENTS["age"], "grade": PAIRS})
    assert read(text, feature_columns=["akte", "age"]).feature_names == ["Akte", "age"]
    for n_features, names in ((2, ["Akte", "age"]), (1, ["age"])):
        [table] = read_inputs(tmp_path / "t.csv", features=True, n_features=n_features)
        assert table.feature_names == names


@pytest.mark.parametrize("name", ["MRN", "Patient No", "participant_id", "Hospital number"])
def test_a_record_number_names_the_patient(read, name):
    table = read(f"{name},grade,x\n007,1,0.5\n7,2,0.7\n70,3,0.1\n", features=True)
    assert (table.groups, table.feature_names) == (["007", "007", "70"], ["x"])


def test_a_patient_is_one_however_an_accent_is_encoded(read):
    table = read("patient,grade,x\nZo\u00eb,1,0.5\nZoe\u0308,2,0.7\n", features=True)
    assert table.groups[0] == table.groups[1]


def save_merged(path, rows, ranges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(path)


def test_a_merged_cell_stands_in_each_of_its_rows(read, tmp_path):
    rows = [
        ["Study 7"],
        ["File", "Grade", None, "Patient"],
        [None, "Grader 1", "Grader 2"],
        [NAMES[0], 0, 1, "p1"],
        [NAMES[1], 1.5],
        [NAMES[2], 4, None, "p2"],
    ]
    merged = ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "C4:C5", "D4:D5", "D6:D9"]
    save_merged(tmp_path / "m.xlsx", rows, merged)
    assert_clean(read_grade_table(tmp_path / "m.xlsx"), tmp_path)


@pytest.fixture
def visits(read, tmp_path):
    """Return the visits and the notes of a right and a left eye, and of a third photograph."""

    def visits(patients, dates, header="Exam date", **options):
        rows = zip(NAMES, patients, ["OD", "OS", "OD"], dates, strict=True)
        save_workbook(tmp_path / "v.xlsx", {"A": [["file", "patient", "eye", header], *rows]})
        [table] = read_inputs(tmp_path / "v.xlsx", TableOptions(**options))
        return [row.visit for row in table.rows], " ".join(table.notes)

    return visits


@pytest.mark.parametrize(
    "dates",
    [
        [datetime.datetime(2024, 3, day, 10, minute) for day, minute in ((1, 1), (1, 3), (2, 1))],
        [datetime.date(2024, 3, 1), "2024-03-01T10:33:05+01:00", "2024-03-11T10:33:05+01:00"],
        ["3/1/2024 9:31 AM", "03/01/2024 1:05 PM", "1/3/2024 9:31 AM"],
        ["1.3.2024 10.31", "01.03.2024, 10:33", "1.4.2024 10.31"],
        ["1 Mar 2024 at 10:31", "01-MAR-2024 10h33", "1 May 2024"],
        [45352.43, 45352.44, 45353.43],
        ["20240301103105", "20240301", "20240302103105"],
        ["Baseline", '"', "Month 6"],
    ],
)
@pytest.mark.parametrize("header", ["Exam date", "Date/Time", "AcquisitionDateTime"])
def test_a_visit_is_a_day(visits, dates, header):
    (first, second, later), notes = visits(["P1", "p1", "\u3003"], dates, header)
    assert first == second != later and later[1] == "p1" and not notes


def test_eyes_that_cannot_be_paired_are_named(visits):
    found, notes = visits(["P1", "n/a", None], [1, 1, 1])
    assert (
        found[1:] == [None, None] and "no patient, and so no eye_difference: 'images/002" in notes
    )
    assert "'p1' never share a day" in visits(["P1", "P1", "P2"], [1, None, 1])[1]
    found, notes = visits(["P1", "P1", "P2"], [1, None, 1], visit_column="")
    assert found[0] == found[1] and not notes
