"""The table reader gives the clean file's result however the file was saved."""

import csv
import io
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seqlab import SeqlabError
from seqlab.data.sources import ReadContext
from seqlab.data.tables.table import read_parts, read_table

ROWS = [[f"the parcel {i} came late", ["bad", "good"][i % 2]] for i in range(12)]
ROWS[3][0] = 'it said "fragile", and\nit\'s in two; sadly'


def saved(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


HEADED = [["Remark", "Mood"], *ROWS]
VARIANTS = {
    "clean.csv": saved(HEADED),
    "semicolons.csv": saved(HEADED, delimiter=";"),
    "tabs.tsv": saved(HEADED, delimiter="\t"),
    "tabs.CSV": saved(HEADED, delimiter="\t"),
    "windows.csv": "\ufeff" + saved(HEADED, lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "hint.csv": "sep=;\n" + saved(HEADED, delimiter=";"),
    "title.csv": "Customer survey\n\n" + saved(HEADED),
    "padded title.csv": "Customer survey,\n,\n" + saved(HEADED),
    "empty rows.csv": saved([row for line in HEADED for row in (line, ["", ""])]),
    "empty columns.csv": saved([["", a, "", b, "", ""] for a, b in HEADED]),
    "joined.csv": saved([*HEADED[:7], HEADED[0], *HEADED[7:]]),
    "lines.jsonl": "".join(json.dumps({"Remark": a, "Mood": b}) + "\n" for a, b in ROWS),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_way_of_saving_gives_the_same_table(write, name):
    table = read_table(write(name, VARIANTS[name]), ReadContext())
    assert [table.names, *table.rows] == HEADED


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [["Survey"], [], *([None, *row] for row in HEADED), [None, "rated", 1.0]]:
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", ReadContext())
    assert [table.names, *table.rows] == [*HEADED, ["rated", "1"]]


def test_a_table_without_a_header_loses_no_row(write):
    table = read_table(write("bare.csv", saved(ROWS)), ReadContext())
    assert (table.names, table.rows) == (["1", "2"], ROWS)


def test_quotation_marks_in_a_plain_tsv_are_text(write):
    rows = [['"Hello', "Hallo"], ["Yes.", "Ja."], ['there," I said.', '"da"'], ["No.", "Nein."]]
    assert read_table(write("a.tsv", "\n".join(map("\t".join, rows))), ReadContext()).rows == rows


@pytest.mark.parametrize("header", ["label,text\n", "label,text,,\n", ""])
def test_text_that_spills_is_rejoined(write, header):
    lines = [f"{'ab'[i % 2]},plain words number {i}" for i in range(9)] + ["a,one, two,three"]
    assert (
        read_table(write("a.csv", header + "\n".join(lines)), ReadContext()).rows[-1][1]
        == "one, two,three"
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", saved(HEADED) + "late, and broken,bad\n", "line 15: 3 cells"),
        ("a.csv", saved(HEADED) + '"never closed,bad\nfine,good\n', "line 15: a quotation mark"),
        ("a.csv", saved(HEADED).encode() + b"caf\xe9,good\n", "line 15.*--encoding"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "\n,\n", "is empty"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2"),
        ("a.xlsx", "not a workbook", "xlsx workbook"),
    ],
)
def test_a_bad_row_is_named_by_its_line(write, name, content, message):
    with pytest.raises(SeqlabError, match=message):
        read_table(write(name, content), ReadContext())


cells = st.text(st.sampled_from('ab 好,;\t"\n\u2028'), min_size=1).map(lambda text: f"x{text}y")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=9), st.sampled_from(",;"))
def test_any_properly_quoted_cells_come_back(write, rows, separator):
    path = write("any.csv", saved([("text", "label"), *rows], delimiter=separator))
    parts = read_parts(path, ReadContext(), (), size=2)
    assert [tuple(row) for part in parts for row in part.rows] == rows


@pytest.mark.parametrize("header", ["text,,label\n", ""])
def test_text_that_spills_between_columns_is_rejoined(write, header):
    lines = [f"plain words number {i},,{'ab'[i % 2]}" for i in range(9)] + ["one, two,a"]
    assert read_table(write("a.csv", header + "\n".join(lines)), ReadContext()).rows[-1] == [
        "one, two",
        "a",
    ]


def test_a_key_that_first_appears_in_the_last_record_is_kept(write):
    records = [{"text": f"t{i}"} for i in range(25_000)] + [{"text": "last", "label": "late"}]
    path = write("a.jsonl", "\n".join(map(json.dumps, records)))
    assert read_table(path, ReadContext()).rows[-1] == ["last", "late"]
    assert next(read_parts(path, ReadContext(), (), size=5)).names == ["text", "label"]


def test_a_nameless_column_that_fills_late_is_named(write):
    rows = [[f"2020-{i}", "", i] for i in range(1500)] + [["2021", 7, 8]]
    read_table(write("a.csv", saved([["date", "", "value"], *rows])), ctx := ReadContext())
    assert "left out a column with no name" in (said := ctx.notes[0])
    assert "line 1502" in said


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.active = len(sheets) - 1
    book.save("book.xlsx")
    return Path("book.xlsx")


def test_the_sheet_is_a_visible_one_with_the_expected_columns():
    lookups = [["code", "meaning"], *([f"c{i}", f"m{i}"] for i in range(60))]
    assert read_table(workbook(hidden=lookups, data=HEADED), ReadContext()).rows == ROWS
    assert read_table(workbook(notes=lookups, data=HEADED), ReadContext(), ["remark"]).rows == ROWS


@pytest.mark.parametrize(
    ("stored", "read"),
    [
        ("><f>1-1</f><v></v>", None),
        ("><f>1-1</f><v>0</v>", None),
        ("><f>1-1</f><v>7</v>", "7"),
        (' t="str"><f>""</f><v></v>', ""),
    ],
)
def test_a_formula_gives_its_stored_value_or_a_message(stored, read):
    path = workbook(data=[["date", "value"], ["2020-01-01", 5], ["2020-01-02", "=1-1"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("saved.xlsx", "w") as new:
        for name in old.namelist():
            xml = re.sub('r="B3".*?</c>', f'r="B3"{stored}</c>', old.read(name).decode())
            new.writestr(name, xml)
    if read is None:
        with pytest.raises(SeqlabError, match="cell B3: the formula has no stored value"):
            read_table(Path("saved.xlsx"), ReadContext())
    else:
        assert read_table(Path("saved.xlsx"), ReadContext())["value"] == ["5", read]


def test_a_long_cell_is_read_and_the_processs_limit_is_left_alone(write):
    before = csv.field_size_limit(1000)
    try:
        parts = read_parts(
            write("a.csv", saved([*HEADED, ["a" * 200_000, "bad"]])), ReadContext(), (), 5
        )
        assert next(parts).rows and csv.field_size_limit() == 1000
        assert len([*parts][-1].rows[-1][0]) == 200_000 and csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(before)
