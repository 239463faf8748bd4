"""Telling a table's series, periods and known inputs apart."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, read_data, sales
from hypothesis import given
from hypothesis import strategies as st

from seqlab import SeqlabError
from seqlab.data.sources import ReadContext
from seqlab.data.tables import frame as frames

DAYS = pd.date_range("2023-01-02", periods=40)
NOISE = np.random.default_rng(0).integers(50, 150, (12, 40)).astype(float)


@pytest.fixture
def read(write):
    return lambda table, **o: read_data("forecast", write("a.csv", table.to_csv(index=False)), **o)


def long(count=3, time=DAYS, **ids):
    """`count` series of `NOISE`, told apart by these columns."""
    table = pd.DataFrame({name: np.repeat(cells, 40) for name, cells in ids.items()})
    return table.assign(date=np.tile(time, count), sales=NOISE[:count].ravel())


def after(panel):
    return panel.date(len(panel))


@pytest.mark.parametrize(
    ("header", "following"),
    [
        (range(1980, 2020), "2020-01-01"),
        ([f"{year} [YR{year}]" for year in range(1980, 2020)], "2020-01-01"),
        (DAYS.strftime("%m/%d/%y"), "2023-02-11"),
        ([f"d_{i}" for i in range(1, 41)], "41"),
    ],
)
def test_a_row_for_each_series(read, header, following):
    table = pd.DataFrame(NOISE[:3], columns=header)
    table.insert(0, "unit", "tonnes")
    table.insert(0, "region", ["North", "South", "East"])
    panel = read(table)
    assert panel.names == ["North", "South", "East"] and after(panel) == following
    np.testing.assert_array_equal(panel.values, NOISE[:3])


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        ({"store": [*"NNSS"], "item": ["tea", "jam"] * 2}, ["N/tea", "N/jam", "S/tea", "S/jam"]),
        ({"Store": [1, 2, 3]}, ["1", "2", "3"]),
        ({"branch": [7, 8, 9]}, ["7", "8", "9"]),
        ({"shop": [*"abc"], "town": ["York", "York", "Hull"]}, [*"abc"]),
    ],
)
@pytest.mark.parametrize("order", ["series", "date"])
def test_id_columns_are_found(read, ids, names, order):
    table = long(len(names), **ids)
    panel = read(table.sort_values("date", kind="stable") if order == "date" else table)
    assert panel.names == names
    np.testing.assert_array_equal(panel.values, NOISE[: len(names)])


def test_step_numbers_and_series_of_any_length(read):
    table = long(time=range(1, 41), series=[*"abc"]).rename(columns={"date": "step"})
    panel = read(table.drop([*range(10), *range(115, 120)]))
    assert panel.names == [*"abc"] and not panel.has_ended(2).any()
    assert (panel.starts.tolist(), panel.ends.tolist()) == ([10, 0, 0], [40, 40, 35])


def test_names_are_never_ignored(read):
    table = long(town=["York", "Hull", "Bath"]).drop(columns="date")
    with pytest.raises(SeqlabError, match=r"column 'town' holds names.*--id.*--date none"):
        read(table)
    assert len(read(table, id="town").names) == 3 and len(read(table, date="none")) == 120


def test_too_few_ids_are_not_called_exact_repeats(read, capsys):
    table = long(4, store=[*"NNSS"], item=["tea", "jam"] * 2).assign(sales=5)
    with pytest.raises(SeqlabError, match="is on several rows"):
        read(table, id="store")
    assert "exactly" not in capsys.readouterr().err


def test_steps_and_ids_may_be_written_with_a_point(read):
    panel = read(long(2, time=np.arange(1.0, 41), store=[7.0, 9.0]))
    assert panel.names == ["7", "9"] and after(panel) == "41"
    np.testing.assert_array_equal(panel.values, NOISE[:2])


def test_rows_of_series_need_no_names_and_an_empty_one_is_no_series(read):
    table = pd.DataFrame([["-"] * 40, *NOISE[:3]], columns=range(1980, 2020))
    panel = read(table)
    assert panel.names == ["1", "2", "3"]
    np.testing.assert_array_equal(panel.values, NOISE[:3])


@pytest.mark.parametrize("slip", ["YORK", "York.", "Ｙｏｒｋ"])
def test_a_slip_of_spelling_makes_no_extra_series(read, capsys, slip):
    table = long(2, shop=["York", "Hull"])
    table.loc[30:39, "shop"] = slip
    assert (
        read(table).names == ["York", "Hull"] and f"{slip!r} as 'York'" in capsys.readouterr().err
    )
    assert read(long(2, sku=["ab", "AB"])).names == ["ab", "AB"]  # since they share their dates


def test_hundreds_of_columns_are_series(read):
    table = pd.DataFrame(np.tile(NOISE, (20, 1)).T).add_prefix("meter ").assign(date=DAYS)
    panel = read(table)
    assert len(panel.names) == 240 and panel.values[13].tolist() == NOISE[1].tolist()


@pytest.mark.parametrize(
    ("dates", "odd"),
    [(pd.bdate_range("2023-01-02", periods=80), "2023-02-05"), (DAYS, "2032-01-20")],
)
def test_an_odd_row_is_named_and_the_rest_is_used(read, capsys, dates, odd):
    clean = pd.DataFrame({"date": dates, "v": np.arange(len(dates)) % 9})
    stray = pd.DataFrame({"date": [pd.Timestamp(odd)], "v": [5]})
    assert read(pd.concat([clean[:20], stray, clean[20:]])).fingerprint == read(clean).fingerprint
    assert f"line 22: {odd} does not fit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("times", "following"),
    [
        ([202300 + week for week in range(1, 41)], "2023-10-09"),
        (pd.date_range("2020-01-01", periods=40, freq="SMS"), "2021-09-01"),
        (pd.date_range("2020-01-15", periods=40, freq="SME"), "2021-09-15"),
        ([f"2023 W{week:02}" for week in range(1, 41)], "2023-10-09"),
        ((2020 + np.arange(40) / 12).round(3), "2023-05-01"),
        ([f"{2020 + i // 12}M{1 + i % 12:02}" for i in range(40)], "2023-05-01"),
    ],
)
def test_more_calendars(read, times, following):
    panel = read(pd.DataFrame({"period": times, "v": NOISE[0]}))
    assert len(panel) == 40 and after(panel) == following


def test_suffixes_flags_and_columns_named_like_parts_of_dates(read):
    cells = ["1.5万", "2亿", "3K", "4.25M", ":", "7 e", *["1"] * 34]
    panel = read(pd.DataFrame({"date": DAYS, "v": cells, "hr": NOISE[0], "mm": NOISE[1] % 12 + 1}))
    assert panel.names == ["v", "hr", "mm"]
    assert np.nan_to_num(panel.values[0, :6]).tolist() == [15_000, 2e8, 3000, 4_250_000, 0, 7]


def test_notes_beside_the_data(write):
    rows = [f"{day:%Y-%m-%d},{value},,," for day, value in zip(DAYS, NOISE[0], strict=True)]
    rows[1] = rows[1][:-1] + "Top,104"
    path = write("a.csv", "\n".join([",,,Mean,101.2", "Date,Close,,bins,", *rows]))
    assert read_data("forecast", path).values.tolist() == [NOISE[0].tolist()]


def test_an_old_excel_workbook():
    panel = read_data("forecast", ROOT / "tests/files/sales.xls")
    assert panel.values.tolist() == [list(range(100, 120))] and after(panel) == "2023-01-22"


def test_an_opendocument_workbook():
    cell = '<table:table-cell office:value-type="{0}" office:{1}="{2}"/>'.format
    rows = [cell("string", "string-value", "date") + cell("string", "string-value", "sales")]
    rows += [
        cell("date", "date-value", day.date()) + cell("float", "value", day.day) for day in DAYS
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Sales">{body}</table:table>')
    panel = read_data("forecast", "a.ods")
    assert panel.values.tolist() == [DAYS.day.tolist()] and after(panel) == "2023-02-11"


def test_what_a_period_with_no_row_means(read):
    table = pd.DataFrame({"date": DAYS, "v": NOISE[0] % 4 + 1}).drop(range(2, 38, 3))
    assert np.count_nonzero(read(table).values == 0) == 12
    assert np.isnan(read(table, gaps="carry").values).sum() == 12
    assert np.isnan(read(table.assign(v=table["v"] + 20.5)).values).sum() == 12  # a measurement
    takings = table.assign(v=table["v"] ** 3 * 9.99)
    with pytest.raises(SeqlabError, match=r"--gaps zero.*--gaps carry"):
        read(takings)
    assert np.count_nonzero(read(takings, gaps="zero").values == 0) == 12


def test_a_series_has_ended_only_if_others_went_on_beside_it(read):
    table = long(shop=[*"abc"])
    assert read(table.drop(range(20, 40))).has_ended(7).tolist() == [True, False, False]
    assert not read(table.drop(range(36, 40))).has_ended(7).any()
    table.loc[:39, "date"] -= pd.Timedelta(days=400)
    assert not read(table).has_ended(7).any()


def test_columns_that_outlast_the_target_are_known_inputs(read, capsys):
    table = sales(40).assign(price=NOISE[0], weather=["dry", "wet"] * 20, visitors=NOISE[1])
    table.loc[33:, ["sales", "visitors"]] = np.nan
    panel = read(table)
    assert panel.names == ["sales", "visitors"] and panel.future_rows.tolist() == [7, 7]
    assert panel.known_names == ["price", "weather=dry", "weather=wet"]
    assert "Known inputs, since they go on after the target" in capsys.readouterr().err
    assert read(table, known="none").names == ["sales", "price", "visitors"]


def test_a_column_that_is_published_a_period_late_is_still_a_series(read):
    table = sales(40).assign(price=NOISE[0])
    table.loc[39, "sales"] = np.nan
    assert read(table).names == ["sales", "price"]


def test_a_mark_that_is_left_blank_is_not_carried_forward(read):
    table = sales(40).assign(promo=[1, None, None, None] * 10)
    assert read(table, known="promo").known[0, :5, 0].tolist() == [1, 0, 0, 0, 1]


CELLS = st.sampled_from(["1", "-2.5", "1e3", "", "NA", "007", "x", " 3", '"4,5"', "1.250", "#N/A"])


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=9), st.sampled_from(",;\t"))
def test_the_quick_reader_gives_what_the_plain_one_does(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("quick") / "a.csv"
    rows = [("day", "a", "b"), *((f"d{i}", "5", "6.5") for i in range(60))]
    rows += [(f"e{i}", *row) for i, row in enumerate(cells)]
    path.write_text("\n".join(map(separator.join, rows)))
    found = []
    for least in (0, 10**9):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(frames, "MIN_QUICK_BYTES", least)
            found.append(frames.read_frame(path, ReadContext(), ()))
    quick, plain = found
    assert quick.lines.tolist() == plain.lines.tolist()
    for name in plain.names:
        if quick.is_parsed(name):
            np.testing.assert_array_equal(
                quick.data[name], pd.to_numeric(plain.data[name], "coerce")
            )
        else:
            assert quick.head(name, 99) == plain.head(name, 99)
