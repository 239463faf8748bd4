"""What was inferred about a forecaster's training file is applied to its later files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import sales

import seqlab
from seqlab import SeqlabError
from seqlab.data.sources import ReadContext

DAYS = pd.date_range("2022-01-01", periods=200)
LATER = pd.date_range("2022-08-01", periods=10)  # every day could be a month


def table(dates, values, spelling="%d/%m/%Y", separator="\t"):
    rows = zip(dates.strftime(spelling), values, strict=True)
    return "\n".join(separator.join(map(str, row)) for row in [("date", "v"), *rows])


@pytest.fixture
def train(write):
    def train(content, **options):
        path = write("old.csv", content)
        return seqlab.train(path, task="forecast", horizon=3, steps=1, quiet=True, **options)

    return train


def values_read(model, path):
    return model.read((str(path),), ReadContext()).values[0].tolist()


def test_the_decimal_mark_and_the_order_of_dates(train, write):
    model = train(table(DAYS, [f"1.{500 + i % 7},5" for i in range(200)]))
    Path("old.csv").unlink()
    later = write("new.csv", table(LATER, ["1.650"] * 10).replace("\tv", "\tV"))
    forecast = seqlab.load(model.path).forecast(later)
    assert str(forecast["date"][0].date()) == "2022-08-11" and 1500 < forecast["forecast"][0] < 1800


def test_a_column_in_another_letter_case_is_the_same_series(train, write):
    first = table(DAYS, [i % 7 + i % 5 for i in range(200)])
    later = table(pd.date_range("2022-07-20", periods=40), [3 * (i % 7) for i in range(40)])
    clean, upper = write("clean.csv", later), write("upper.csv", later.upper())
    model = train(first)
    pd.testing.assert_frame_equal(model.forecast(upper), model.forecast(clean))
    assert model.evaluate(upper) == model.evaluate(clean)
    assert train(first, val=upper).evaluate() == train(first, val=clean).evaluate()


def test_an_id_in_another_letter_case_is_the_same_series():
    shops = pd.concat(sales(seed=i).assign(shop=name) for i, name in enumerate(["York", "Hull"]))
    model = seqlab.train(shops[shops.index < 500], task="forecast", steps=1, quiet=True)
    upper = shops.assign(shop=shops["shop"].str.upper())
    assert model.evaluate(upper)["mase"] == model.evaluate(shops)["mase"]


@pytest.mark.parametrize("flags", [{}, {"decimal": "comma", "date_order": "dmy"}], ids=str)
def test_a_later_file_that_shows_its_own_spelling_is_read_by_it(train, write, flags):
    model = train(table(DAYS, [f"1,{i % 7}" for i in range(200)]), **flags)
    dates = pd.date_range("2022-08-10", periods=10)
    american = write("new.csv", table(dates, [1.25] * 10, "%m/%d/%Y", ","))
    assert values_read(model, american) == [1.25] * 10
    frame = pd.DataFrame({"date": dates, "v": 1.125})
    assert model.forecast(frame)["forecast"][0] == pytest.approx(1.125, abs=0.5)
    with pytest.raises(SeqlabError, match="reads as about 1125, far from"):
        model.forecast(write("doubtful.csv", table(dates, [1.125] * 10)))


def test_val_is_read_as_data_was(train, write):
    val = write("val.csv", table(pd.date_range("2022-08-01", periods=12), ["1.503"] * 12))
    model = train(table(DAYS, [f"1.{500 + i % 7},5" for i in range(200)]), val=val)
    assert model.data.values[0, -12:].tolist() == [1503] * 12


def test_a_missing_code_stays_one_and_a_true_value_stays_true(train, write):
    later = write("new.csv", table(LATER, [-200] * 8 + [21, -200]))
    model = train(table(DAYS, [-200 if i % 50 == 9 else 20 + i % 7 for i in range(200)]))
    assert np.nan_to_num(values_read(model, later)).tolist() == [0] * 8 + [21]
    model = train(table(DAYS, [-301 + 3 * i for i in range(200)]))
    later = write("new.csv", table(LATER, [5, 6, -200, 7, 5, 6, 7, 5, 6, -9999]))
    assert values_read(model, later) == [5, 6, -200, 7, 5, 6, 7, 5, 6]


def test_step_numbers_do_not_turn_into_years(train, write):
    def steps(first, last):
        return "step,v\n" + "".join(f"{i},{i % 7}\n" for i in range(first, last))

    model = train(steps(1500, 1700))
    assert model.forecast(write("new.csv", steps(1690, 1720)))["date"][0] == 1720


def test_a_run_that_saved_no_conventions_finds_them_in_its_data(train, write):
    model = train(table(DAYS, [f"1.{500 + i % 7},5" for i in range(200)]))
    manifest = model.run.header()
    del manifest["meta"]["conventions"]
    (model.path / "run.json").write_text(json.dumps(manifest), "utf-8")
    later = write("new.csv", table(LATER, ["1.650"] * 10))
    assert values_read(seqlab.load(model.path), later) == [1650] * 10


def test_no_message_asks_for_a_flag_that_the_command_lacks(train, write, cli, judge):
    run = train(table(DAYS, range(200), "%Y-%m-%d")).path
    for line in [
        ("forecast", run, write("a.csv", table(LATER, range(10)))),
        ("eval", run, write("b.csv", table(LATER, ["1,500"] * 10, "%Y-%m-%d"))),
        ("forecast", run, write("c.csv", "date,other\n2022-08-01,1\n2022-08-02,2")),
        ("eval", judge.path, write("d.csv", "a,b,c\none two,three four,five six")),
    ]:
        said = cli(*line).err
        assert "in the form of the training data" in said and "--" not in said
