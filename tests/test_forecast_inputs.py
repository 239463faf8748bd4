"""Known inputs, holidays and days of the month."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from conftest import sales

import seqlab
from seqlab import SeqlabError
from seqlab.data.timeseries.dates import as_seconds
from seqlab.tasks.forecast.calendar import infer_calendar
from seqlab.tasks.forecast.days import day_inputs, holiday_names

QUICK = {"task": "forecast", "steps": 60, "quiet": True, "device": "cpu"}


def promoted(days=214):
    """With the truth, and with the last two weeks' sales blank."""
    truth = sales(days).assign(promo=(np.random.default_rng(1).random(days) < 0.2).astype(int))
    truth["sales"] += 20 * truth["promo"]
    return truth, truth.assign(sales=truth["sales"][:-14])


def error(forecast, truth):
    assert forecast["date"].astype(str).tolist() == truth["date"].astype(str).tolist()
    return np.abs(forecast["forecast"].to_numpy() - truth["sales"].to_numpy()).max()


def test_the_forecast_is_for_the_blank_rows_and_follows_their_inputs(cli, write):
    truth, table = promoted()
    said = cli(
        "train", write("a.csv", table.to_csv(index=False)), "--task", "forecast", "--steps", 150
    )
    assert "Known inputs" in said.err and "The known inputs cut the error by" in said.err
    assert error(pd.read_csv(io.StringIO(cli("forecast", "runs/a").out)), truth.tail(14)) < 4.5
    model = seqlab.load("runs/a")
    assert model.evaluate()["without_inputs"]["mase"] > 2 * model.evaluate()["mase"]
    never, always = (
        model.forecast(table.assign(promo=[*table["promo"][:-14], *[p] * 14])) for p in (0, 1)
    )
    assert (always["forecast"] - never["forecast"]).mean() == pytest.approx(20, abs=2.5)


def test_the_network_alone_learns_an_input():
    truth, table = promoted(614)
    model = seqlab.train(table, model="mlp", **QUICK | {"steps": 200})
    assert error(model.forecast(), truth.tail(14)) < 6


def test_an_input_may_raise_one_series_and_lower_another():
    truth, table = promoted(414)
    shift = 40 - 40 * truth["promo"]
    both = pd.concat(
        [table.assign(shop="ours"), table.assign(shop="rival", sales=table["sales"] + shift)]
    )
    made = seqlab.train(both, model="mlp", **QUICK | {"steps": 200}).forecast()
    assert (
        error(made[:14], truth.tail(14)) < 6
        and error(made[14:], truth.assign(sales=truth["sales"] + shift).tail(14)) < 6
    )


def test_a_useless_input_is_not_credited():
    table = sales().assign(moon=np.random.default_rng(5).normal(size=600))
    assert re.search(
        "gain nothing|may be chance", seqlab.train(table, known="moon", **QUICK).verdict
    )


def test_a_missing_future_value_is_named(cli, write):
    truth, table = promoted()
    data = write("past.csv", truth[:200].to_csv(index=False))
    model = seqlab.train(data, known="promo", horizon=14, **QUICK | {"steps": 2})
    assert "'promo' has no value for 2020-07-24" in cli("forecast", model.path).err
    assert "has no value" in seqlab.report(model).read_text("utf-8")
    assert len(model.forecast(table)) == 14
    for later, date in [
        (table[:-3], "08-04"),
        (table.assign(promo=table["promo"].drop(205)), "07-29"),
    ]:
        with pytest.raises(SeqlabError, match=f"'promo' has no value for 2020-{date}"):
            model.forecast(later)
        with pytest.raises(SeqlabError, match=f"'promo' has no value for 2020-{date}"):
            seqlab.train(later, known="promo", horizon=14, **QUICK)
    with pytest.raises(SeqlabError, match="no column 'promo'"):
        model.forecast(sales())


def test_words_are_categories_and_a_new_one_is_refused():
    _, table = promoted()
    table["promo"] = table["promo"].map({0: "no", 1: "Yes"})
    model = seqlab.train(table, **QUICK | {"steps": 2})
    pd.testing.assert_frame_equal(model.forecast(table.replace("Yes", "YES")), model.forecast())
    with pytest.raises(SeqlabError, match="holds 'maybe', which the training data did not"):
        model.forecast(table.replace("Yes", "maybe"))


def test_a_holiday_that_moves_is_foreseen():
    truth = sales(1061)  # to the start of December 2022
    truth.loc[
        truth["date"].astype(str).isin(["2020-11-26", "2021-11-25", "2022-11-24"]), "sales"
    ] += 30
    plain, told = (
        seqlab.train(truth[:-14], holidays=code, **QUICK | {"steps": 200}).forecast()
        for code in (None, "us")
    )
    assert error(plain, truth.tail(14)) > 25 and error(told, truth.tail(14)) < 8


@pytest.mark.parametrize(
    ("freq", "code", "name", "date"),
    [
        ("D", "CN", "weekend worked", "2023-01-28"),
        ("h", "DE-BY", "Epiphany", "2023-01-06"),
        ("W-FRI", "US", "Thanksgiving Day <", "2023-11-24"),
        ("W-MON", "US", "Thanksgiving Day >", "2023-11-20"),
        ("ME", "GB", "Good Friday", "2023-04-30"),
    ],
)
def test_the_periods_that_holidays_fall_in(freq, code, name, date):
    dates = pd.date_range("2023-01-01", "2023-12-31", freq=freq)
    calendar = infer_calendar(as_seconds(dates), True)
    ticks = calendar.ticks(as_seconds(dates))
    names = holiday_names(code, calendar, ticks)
    marked = day_inputs(code, names, calendar, ticks)[:, names.index(name)]
    assert str(dates[marked > 0][0].date()) == date


@pytest.mark.parametrize(("code", "message"), [("XX", "ISO code"), ("US-XX", "ISO code")])
def test_holidays_that_cannot_be_had(code, message):
    with pytest.raises(SeqlabError, match=message):
        seqlab.train(sales(), holidays=code, **QUICK)
    with pytest.raises(SeqlabError, match="needs data with dates"):
        seqlab.train(sales()[["sales"]], holidays="US", **QUICK)


def test_a_payday_is_found_and_none_is_invented():
    truth = sales(430)
    assert not seqlab.train(truth, **QUICK | {"steps": 1}).meta.days
    truth.loc[truth["date"].dt.day == 1, "sales"] += 15
    model = seqlab.train(truth[:-14], **QUICK)
    assert model.meta.days == ("the first day of a month",)
    assert error(model.forecast(), truth.tail(14)) < 6
