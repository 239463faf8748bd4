"""The table reader gives the clean file's result however the file was saved."""

import csv
import io
import json

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seqlab import SeqlabError
from seqlab.data.table import read_parts, read_table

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
    table = read_table(write(name, VARIANTS[name]), None)
    assert [table.names, *table.rows] == HEADED


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [["Survey"], [], *([None, *row] for row in HEADED), [None, "rated", 1.0]]:
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", None)
    assert [table.names, *table.rows] == [*HEADED, ["rated", "1"]]


def test_a_table_without_a_header_loses_no_row(write):
    table = read_table(write("bare.csv", saved(ROWS)), None)
    assert (table.names, table.rows) == (["1", "2"], ROWS)


def test_quotation_marks_in_a_plain_tsv_are_text(write):
    rows = [['"Hello', "Hallo"], ["Yes.", "Ja."], ['there," I said.', '"da"'], ["No.", "Nein."]]
    assert read_table(write("a.tsv", "\n".join(map("\t".join, rows))), None).rows == rows


@pytest.mark.parametrize("header", ["label,text\n", "label,text,,\n", ""])
def test_text_that_spills_is_rejoined(write, header):
    lines = [f"{'ab'[i % 2]},plain words number {i}" for i in range(9)] + ["a,one, two,three"]
    assert (
        read_table(write("a.csv", header + "\n".join(lines)), None).rows[-1][1] == "one, two,three"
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
        read_table(write(name, content), None)


cells = st.text(st.sampled_from('ab 好,;\t"\n\u2028'), min_size=1).map(lambda text: f"x{text}y")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=9), st.sampled_from(",;"))
def test_any_properly_quoted_cells_come_back(write, rows, separator):
    path = write("any.csv", saved([("text", "label"), *rows], delimiter=separator))
    parts = read_parts(path, None, (), size=2)
    assert [tuple(row) for part in parts for row in part.rows] == rows


@pytest.mark.parametrize("header", ["text,,label\n", ""])
def test_text_that_spills_between_columns_is_rejoined(write, header):
    lines = [f"plain words number {i},,{'ab'[i % 2]}" for i in range(9)] + ["one, two,a"]
    assert read_table(write("a.csv", header + "\n".join(lines)), None).rows[-1] == ["one, two", "a"]
