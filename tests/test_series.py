"""Reading numbers, dates and calendars for a forecast."""

import numpy as np
import pandas as pd
import pytest
from conftest import read_data
from hypothesis import given
from hypothesis import strategies as st

from seqlab import SeqlabError
from seqlab.data.sources import ReadContext
from seqlab.data.tables.frame import Frame
from seqlab.data.timeseries.numbers import decimal_marks, read_numbers

DAYS = pd.date_range("2021-01-25", periods=40)
VALUES = (1000 + 37.25 * (np.arange(40) % 7) - np.arange(40)).tolist()


@pytest.fixture
def read(write):
    def read(lines, **options):
        path = write("series.csv", "\n".join(lines))
        return read_data("forecast", path, **options)

    return read


def rows(spelling="{d:%Y-%m-%d},{v}", dates=DAYS, values=VALUES):
    return [
        spelling.format(d=d, v=v, i=i) for i, (d, v) in enumerate(zip(dates, values, strict=False))
    ]


def following(panel, count=2):
    return list(panel.calendar.dates(panel.calendar.after(panel.ticks[-1], count)).astype(str))


def german(lines):
    return [line.translate(str.maketrans(",.|", ".,.")) for line in lines]


SAVED = {
    "clean": ["date,sales", *rows()],
    "no header": rows(),
    "newest first": ["date,sales", *rows()[::-1]],
    "day first": ["date,sales", *rows("{d:%d/%m/%Y},{v}")],
    "month first": ["date,sales", *rows("{d.month}/{d.day}/{d:%y},{v}")],
    "month names": ["date,sales", *rows('"{d:%a, %b %d, %Y}",{v}')],
    "day and name": ["date,sales", *rows("{d:%d-%b-%y},{v}")],
    "compact": ["date,sales", *rows("{d:%Y%m%d},{v}")],
    "Chinese": ["日期,销量", *rows("{d.year}年{d.month}月{d.day}日,{v}")],
    "with a zone": ["date,sales", *rows("{d:%Y-%m-%d} 00:00:00-05:00,{v}")],
    "Unix time": [
        "timestamp,sales",
        *(f"{d.timestamp():.0f},{v}" for d, v in zip(DAYS, VALUES, strict=True)),
    ],
    "in parts": ["No,Year,Month,Day,sales", *rows("{i},{d.year},{d.month},{d.day},{v}")],
    "German": ["Datum;Umsatz", *german(rows("{d:%d|%m|%Y};{v:,.2f} €"))],
    "dollars": ["date,sales", *rows('{d:%Y-%m-%d},"${v:,.2f}"')],
    "title and footer": ["Sales report, 2021", "", "date,sales", *rows(), "Source: the tills"],
    "total": ["date,sales", *rows(), f"Total,{sum(VALUES)}"],
    "share prices": ["Price,Close", "Ticker,ORCL", "Date,", *rows()],
    "units": ["date,sales", ",EUR", *rows()],
    "no units": ["date,sales", ",-", *rows()],
    "index": [",date,sales", *rows("{i},{d:%Y-%m-%d},{v}")],
    "a row twice": ["date,sales", *rows(), rows()[5]],
    "future rows": ["date,sales", *rows(), "2021-03-06,", "2021-03-07,"],
}


@pytest.mark.parametrize("saved", SAVED)
def test_each_way_of_saving_gives_the_same_series(read, saved):
    panel = read(SAVED[saved])
    assert panel.values.tolist() == [VALUES]
    assert following(panel) == ["2021-03-06", "2021-03-07"]


@pytest.mark.parametrize(
    ("freq", "spelling", "seasons"),
    [
        ("W-MON", "%Y-%m-%d", [52]), ("ME", "%d/%m/%Y", [12]), ("MS", "%d/%m/%Y", [12]),
        ("MS", "%m/%d/%Y", [12]), ("MS", "%b-%y", [12]), ("MS", "%Y-%m", [12]),
        ("BME", "%Y-%m-%d", [12]), ("QE", "%Y-%m-%d", [4]), ("YS", "%Y", []),
        ("B", "%Y-%m-%d", [5, 261]), ("h", "%m/%d/%Y %I:%M %p", [24, 168]),
        ("15min", "%Y-%m-%dT%H:%M:%S", [4, 96, 672]), ("bh", "%Y-%m-%d %H:%M", [8, 40]),
    ],
)  # fmt: skip
def test_future_dates_keep_the_calendar(read, freq, spelling, seasons):
    dates = pd.date_range("1995-01-13", periods=130, freq=freq)
    panel = read(["when,value", *(f"{d:{spelling}},{i * i}" for i, d in enumerate(dates[:120]))])
    assert pd.to_datetime(following(panel, 10)).tolist() == dates[120:].tolist()
    assert panel.calendar.seasons == seasons


def test_a_holiday_is_a_gap_and_monday_follows_friday(read, capsys):
    dates = pd.bdate_range("2021-06-07", "2021-07-16").drop("2021-07-05")
    panel = read(["date,close", *rows(dates=dates)])
    assert following(panel, 1) == ["2021-07-19"] and np.isnan(panel.values).sum() == 1
    assert "the first at 2021-07-05" in capsys.readouterr().err


@pytest.mark.parametrize("start", ["2021-03-27", "2021-10-30"])
@pytest.mark.parametrize("spelling", ["{d:%Y-%m-%d %H:%M},{v}", "{d},{v}"])
def test_daylight_saving(read, start, spelling):
    hours = pd.date_range(start, periods=40, freq="h", tz="Europe/Berlin")
    panel = read(["time,load", *rows(spelling, hours)])
    assert following(panel, 1)[0][:16] == f"{hours[-1] + pd.Timedelta(hours=1):%Y-%m-%d %H:%M}"


@pytest.mark.parametrize(
    ("lines", "message", "options"),
    [
        (
            rows("{d:%d/%m/%Y},{v}", pd.date_range("2021-03-01", periods=12)),
            "--date-order",
            {"date_order": "dmy"},
        ),
        (rows("{d:%Y-%m-%d};{i}.250")[1:], "--decimal", {"decimal": "comma"}),
        (
            [*rows(), "2021-02-01,5"],
            "2021-02-01 is on several rows.*9 and 42",
            {"aggregate": "sum"},
        ),
        ([*rows(), "2021-03-06,closed"], "line 42: 'closed'", {"missing": "closed"}),
        ([*rows()[:9], "2021-02-30,5", *rows()[9:]], "line 11: '2021-02-30'", None),
    ],
)
def test_what_is_unclear_is_named_and_a_flag_settles_it(read, lines, message, options):
    lines = ["date;sales" if ";" in lines[0] else "date,sales", *lines]
    with pytest.raises(SeqlabError, match=message):
        read(lines)
    assert options is None or len(read(lines, **options)) >= 12


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_numbers_come_back_in_any_convention(cents, marks):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    table = Frame("t", pd.DataFrame({"x": cells}), ";")
    mark = decimal_marks(table, ["x"], None, {})["x"]
    assert read_numbers(table, "x", mark, (), ReadContext()).tolist() == [n / 100 for n in cents]


def test_a_missing_value_code_is_not_data(read, capsys):
    lines = ["date,sales", *rows(values=[*VALUES[:5], -999, *VALUES[6:]])]
    assert (
        np.isnan(read(lines).values[0, 5]) and "-999 is taken as missing" in capsys.readouterr().err
    )
    assert read(lines, missing="none").values[0, 5] == -999
    assert read(["date,sales", *rows(values=[*VALUES[:5], 999, *VALUES[6:]])]).values[0, 5] == 999


def test_two_codes_are_found_and_a_refund_is_kept(read):
    assert np.isnan(read(rows(values=[*VALUES[:20], -999, -9999, 1000])).values).sum() == 2
    assert read(rows(values=[*VALUES[:20], -200]), aggregate="sum").values[0, -1] == -200


def test_transactions_are_summed_without_the_total_or_an_incomplete_week(read):
    days = pd.date_range("2021-01-04", periods=7 * 6 + 3).repeat(2)
    days = days[(days < "2021-01-18") | (days > "2021-01-24")]
    lines = ["order id,date,amount", *rows("{i},{d:%Y-%m-%d},{v}", days, [2.5] * 99), "Total,,190"]
    panel = read(lines, freq="W", aggregate="sum")
    assert panel.values.tolist() == [[35, 35, 0, 35, 35, 35]] and following(panel, 1) == [
        "2021-02-15"
    ]
    assert read(lines, freq="D", aggregate="count").values[0, :2].tolist() == [2, 2]


def test_long_form_and_no_dates(read):
    lines = ["date,shop,sales", *rows("{d:%Y-%m-%d},北京,{v}"), *rows("{d:%Y-%m-%d},Total,{i}")[9:]]
    for panel in (read(lines), read(lines, id="SHOP")):
        assert panel.names == ["北京", "Total"] and np.isnan(panel.values).sum() == 9
    panel = read(["level", *german(map(str, VALUES))])
    assert panel.values.tolist() == [VALUES] and following(panel) == ["41", "42"]
