"""The same study, saved in the ways that people save it."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hafvf_pymc import DataWarning, InputError, read_trials
from hafvf_pymc.tables.cells import limits

pytestmark = pytest.mark.filterwarnings("error::hafvf_pymc.errors.DataWarning")

CLEAN = """subject,trial,choice,outcome,age
007,1,left,1.5,20.5
007,2,café,-2,20.5
007,3,,,20.5
7,1,café,1250.25,31
7,2,left,0,31
"""
NAN = np.nan


def frame():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"subject": str})


def assert_clean(trials):
    assert trials.subjects == ("007", "7")
    assert trials.options == ("café", "left")
    assert trials.subject.tolist() == [0, 0, 0, 1, 1]
    assert trials.choice.tolist() == [1, 0, -1, 0, 1]
    assert_array_equal(
        trials.outcomes, [[NAN, 1.5], [-2, NAN], [NAN, NAN], [1250.25, NAN], [NAN, 0]]
    )
    assert trials.table.rename(columns=str.lower)["age"].tolist() == [20.5, 20.5, 20.5, 31, 31]


@pytest.fixture
def read(tmp_path):
    def read(content, **keywords):
        path = tmp_path / "study.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trials(path, **keywords)

    return read


EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines()
SAVINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,,", ",NA,NA,").replace(",", "  "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("1250.25", '"1,250.25"'),
    "sep line": "sep=;\n" + EUROPEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "titles": "Choice and outcome by subject and trial\nsubject,all,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "comment": CLEAN + "# end of export\n",
    "stray spaces": CLEAN.replace(",", " ,\u00a0"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "upper case": CLEAN.replace(HEADER, HEADER.upper()),
    "repeated header": "\n".join([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "out of order": "\n".join([HEADER, *(ROWS[i] for i in (2, 4, 0, 3, 1))]),
    "R row names": "\n".join([HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))]).replace(
        ",", "\t"
    ),
    "unicode numerals": CLEAN.replace("-2", "−２"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    **{word: CLEAN.replace(",,,", f",{word},{word},") for word in ("NA", "n/a", "#N/A", ".")},
    **{codec: CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
}


@pytest.mark.parametrize("name", SAVINGS)
def test_every_saving_gives_the_same_trials(read, name):
    assert_clean(read(SAVINGS[name]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows below"),
        ("Title\n\n" + CLEAN.replace("-2", "two"), "'outcome', line 5 of study.csv: 'two'"),
        (CLEAN.replace("-2", "-inf"), "'outcome', line 3 .* not a finite"),
        (CLEAN.replace("-2", "1e999"), "'outcome', line 3 .* not a finite"),
        (CLEAN.replace("-2", '"0,5"'), "line 3 .* decimal mark"),
        (CLEAN.replace("1.5", "1,5"), "Line 2 .* 6, not 5"),
        (CLEAN[:-6], "Line 6 .* 3, not 5"),
        (CLEAN.replace(",20.5", ',"20.5', 1), "Line 2 .* quotation"),
        (CLEAN + "Total,,,1249.75,\n", "line 7 .* summary"),
        (CLEAN.replace("age", "outcome"), "two columns called 'outcome'"),
        (CLEAN.replace("outcome", "win"), "no column called 'outcome'.*'win'"),
        (b"\x89HDF\r\n\x1a\n", "netCDF"),
        (b"PK\x03\x04 cut short", "not an xlsx"),
        (b"PAR1 cut short", "damaged Parquet"),
        (b"outcome\n1\n2\n3\n\0\0", "damaged"),
    ],
)
def test_bad_files_are_refused_by_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "with_point", "with_comma"),
    [
        ("trial\toutcome\n1\t1,250\n2\t3\n", [1250, 3], [1.25, 3]),
        ("trial;outcome\n1;1.250\n2;3\n", [1.25, 3], [1250, 3]),
        ("trial\toutcome\n1\t1.250\n2\t830\n", [1.25, 830], [1250, 830]),
    ],
)
def test_decimals_or_thousands_are_not_guessed(read, content, with_point, with_comma):
    with pytest.raises(InputError, match=r"line 2 .* decimals or thousands"):
        read(content)
    assert read(content, decimal=".").outcomes.ravel().tolist() == with_point
    assert read(content, decimal=",").outcomes.ravel().tolist() == with_comma


def test_another_column_settles_the_decimal_mark(read):
    assert read("outcome;age\n1,250;0,5\n").outcomes.item() == 1.25


def test_one_column_of_decimal_commas(read):
    assert read("outcome\n0,5\n1,25\n", separator=";").outcomes.ravel().tolist() == [0.5, 1.25]
    with pytest.raises(InputError, match=r"Line 2 .* decimal commas .* `separator`"):
        read("outcome\n0,5\n1,25\n")


def test_line_numbers_count_the_lines_of_a_quoted_cell(read):
    with pytest.raises(InputError, match="line 4"):
        read('outcome,note\n1,"two\nlines"\nx,\n')


def test_an_empty_row_that_could_be_a_missed_trial(read):
    with pytest.warns(DataWarning, match="skipped, the first at line 3"):
        read("choice,outcome\nA,1\n,\nB,0\n")


def test_named_encoding(read):
    trials = read("choice,outcome\nда,1\nнет,0\n".encode("cp1251"), encoding="cp1251")
    assert trials.options == ("да", "нет")
    with pytest.raises(InputError, match=r"Line 3 .* not utf-8"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


def test_frames_and_parquet(tmp_path):
    table = frame().astype({"choice": "category", "trial": "Int64"}).set_index("subject")
    before = table.copy()
    assert_clean(read_trials(table))
    pd.testing.assert_frame_equal(table, before)
    table.to_parquet(tmp_path / "study.parquet")
    assert_clean(read_trials(tmp_path / "study.parquet"))


def test_floats_among_text_ignore_the_decimal_mark():
    trials = read_trials(pd.DataFrame({"outcome": [1.234, "2,5"]}), decimal=",")
    assert trials.outcomes.ravel().tolist() == [1.234, 2.5]


def test_workbook_sheets(tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["A pilot"]}).to_excel(writer, sheet_name="notes")
        frame().to_excel(writer, sheet_name="first", index=False, startrow=2, startcol=1)
    assert_clean(read_trials(path))
    assert_clean(read_trials(path, decimal=","))
    with pd.ExcelWriter(path, mode="a") as writer:
        frame().head(2).to_excel(writer, sheet_name="second", index=False)
    with pytest.raises(InputError, match=r"'first', 'second'.*`sheet`"):
        read_trials(path)
    assert len(read_trials(path, sheet="second")) == len(read_trials(path, sheet=3)) == 2


def test_workbook_ids_as_shown_and_uncalculated_formulas(tmp_path):
    path, book = tmp_path / "study.xlsx", openpyxl.Workbook()
    for row in (["subject", "outcome"], [7, 1], [7, 2]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(path)
    assert read_trials(path).subjects == ("007", "7")
    book.active["B3"] = "=1+1"
    book.save(path)
    with pytest.raises(InputError, match=r"'outcome', row 3 .*UNCALCULATED"):
        read_trials(path)


def test_one_file_per_subject(tmp_path):
    for name, rows in frame().groupby("subject"):
        rows = rows.drop(columns="subject").rename(columns=str.upper if name == "7" else str)
        rows.to_csv(tmp_path / f"{name}.csv", index=False, sep=";" if name == "7" else ",")
    (tmp_path / "README.txt").write_text("A pilot")
    (tmp_path / "._7.csv").write_bytes(b"\0")
    for source in (tmp_path, tmp_path / "*.csv", [tmp_path / "007.csv", tmp_path / "7.csv"]):
        assert_clean(read_trials(source))
    (tmp_path / "8.csv").write_text("trial,choice,outcome\n1,left,1\n2,left,x\n")
    with pytest.raises(InputError, match=r"line 3 of 8\.csv"):
        read_trials(tmp_path)
    (tmp_path / "8.csv").write_text("trial,outcome\n1,1\n")
    with pytest.raises(InputError, match=r"8\.csv has no column 'choice'"):
        read_trials(tmp_path)


def test_files_of_one_name_or_one_id(tmp_path):
    for name in ("s10", "s2"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "data.csv").write_text("subject,outcome\n1,1\n")
    with pytest.warns(DataWarning, match="several files"):
        read_trials(tmp_path / "*" / "data.csv")
    for name in ("s10", "s2"):
        (tmp_path / name / "data.csv").write_text("outcome\n1\n")
    assert read_trials(tmp_path / "*" / "data.csv").subjects == ("s2/data", "s10/data")


def test_sources_that_are_not_there(tmp_path):
    for source, message in [(tmp_path, "holds no"), (tmp_path / "x", "no file"), (3, "a path")]:
        with pytest.raises(InputError, match=message):
            read_trials(source)


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_BYTES", 50, "50 bytes"),
        ("MAX_ROWS", 4, "more than 4 rows"),
        ("MAX_OPTIONS", 1, "2 options"),
        ("MAX_PADDED", 11, "3 trials in the longest episode × 2 episodes × 2 options"),
    ],
)
def test_limits(read, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=message):
        read(CLEAN)
