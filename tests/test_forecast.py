"""Training, using and scoring a forecaster."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import assert_same_weights, ctrl_c, sales

import seqlab
from seqlab import Interrupted, SeqlabError

QUICK = {"task": "forecast", "steps": 30, "quiet": True, "device": "cpu"}


def test_the_commands(cli, write):
    data = write("sales.csv", sales().to_csv(index=False))
    trained = cli("train", data, "--task", "forecast", "--horizon", 7, "--steps", 30)
    for said in ("daily", "season 7", "last value", "seasonal naive", "linear", "It beats"):
        assert said in trained.err
    out = cli("forecast", "runs/sales", "--plot", "plot.png").out
    frame, truth = pd.read_csv(io.StringIO(out)), sales(607).tail(7)
    assert list(frame.columns) == ["date", "series", "forecast", "lower", "upper"]
    assert frame["date"].tolist() == truth["date"].astype(str).tolist()
    assert np.abs(frame["forecast"].to_numpy() - truth["sales"].to_numpy()).mean() < 1.5
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in cli("forecast", "runs/sales", "--plot", "plot.png").err
    wider = pd.read_csv(io.StringIO(cli("forecast", "runs/sales", "--level", 95).out))
    assert (wider["lower"] < frame["lower"]).all() and (frame["upper"] < wider["upper"]).all()
    assert cli("forecast", "runs/sales", data).out == out

    scores = json.loads(cli("eval", "runs/sales", "--json").out)
    again = json.loads(cli("eval", "runs/sales", data, "--json").out)
    for key in ("mae", "mse", "mase", "mse_scaled", "mae_scaled", "coverage"):
        assert again[key] == pytest.approx(scores[key]) and scores["baseline"][key] > 0
    assert 0.65 < scores["coverage"] < 0.95
    race = cli(
        "compare", data, "--task", "forecast", "--models", "best,linear", "--steps", 5, "--json"
    )
    assert [entry["model"] for entry in json.loads(race.out)] == ["best", "linear"]


def test_scores_match_a_backtest_by_hand():
    frame = sales()
    scores = seqlab.train(frame, horizon=3, split="400,100,50", **QUICK).evaluate()
    y = frame["sales"].to_numpy()
    errors = np.array([y[t : t + 3] - y[t - 1] for t in range(500, 548)])
    last = scores["predictors"]["last value"]
    assert scores["windows"] == 48 and last["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)
    assert last["mse_scaled"] == pytest.approx((errors**2).mean() / y[:400].var(), rel=1e-4)
    assert last["mase"] == pytest.approx(last["mae"] / np.abs(y[7:400] - y[:393]).mean())


@pytest.mark.parametrize(
    "model", ["linear", "mlp", "rnn", "gru", "lstm", "tcn", "transformer", "hybrid"]
)
def test_each_model_learns_alone(model):
    scores = seqlab.train(sales(), model=model, horizon=7, **QUICK | {"steps": 100}).evaluate()
    assert scores["predictor"] == ("linear" if model == "linear" else "network")
    assert scores["mae"] < 1.3 and ("network" in scores["predictors"]) == (model != "linear")


@pytest.mark.parametrize("split", [None, "420,90,90"])
def test_the_test_rows_change_nothing_that_is_scored_on_them(split):
    plain, wild = sales(), sales()
    wild.loc[510:, "sales"] *= 1000
    first, second = (seqlab.train(frame, split=split, **QUICK) for frame in (plain, wild))
    scored = (model.predictors(is_final=False).network.state_dict() for model in (first, second))
    torch.testing.assert_close(*scored, atol=0, rtol=0)
    assert first.choices.scored == second.choices.scored
    changed = [name for name, table in first.tables.items() if not table.equal(second.tables[name])]
    assert changed == ([] if split else ["refitted"])


def test_the_network_that_forecasts_has_learned_from_the_newest_rows():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 100))
    for t in range(70, 100):  # only in the rows that are held out does each value undo the last
        values[:, t] = -values[:, t - 1] + 0.1 * values[:, t]
    table, options = (
        pd.DataFrame(values.T).add_prefix("v"),
        {"model": "mlp", "horizon": 1, "season": 1},
    )
    errors = [
        np.abs(
            seqlab.train(table, split=split, **options, **QUICK | {"steps": 200}).forecast()[
                "forecast"
            ]
            + values[:, -1]
        ).mean()
        for split in (None, "69,1,30")
    ]
    assert errors[0] < 0.5 * errors[1]


def test_a_missing_code_can_be_named_on_the_command_line(cli, write):
    frame = sales(100)
    frame.loc[5, "sales"] = -1
    arguments = "--task", "forecast", "--missing", -1, "--steps", 2
    assert "-1 is taken as missing" in cli("train", write("a.csv", frame.to_csv()), *arguments).err


def test_a_line_continues():
    frame = seqlab.train(pd.Series(range(1, 101), name="n"), horizon=3, **QUICK).forecast()
    assert frame["forecast"].tolist() == pytest.approx([101, 102, 103], abs=0.05)
    assert frame["date"].tolist() == [101, 102, 103]


def test_growth_by_percentages_continues():
    months = np.arange(132)
    values = 100 * 1.01**months * (1 + 0.2 * np.sin(months * np.pi / 6))
    series = pd.Series(values, pd.date_range("2000-01", periods=132, freq="MS"), name="riders")
    frame = seqlab.train(series[:120], **QUICK).forecast()
    assert frame["forecast"].tolist() == pytest.approx(values[120:], rel=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_no_skill_is_claimed_on_a_random_walk(seed):
    walk = pd.Series(100 + np.random.default_rng(seed).normal(size=1000).cumsum(), name="price")
    model = seqlab.train(walk, horizon=10, **QUICK)
    assert "does not beat the last value" in model.verdict and not model.evaluate()["has_skill"]
    assert model.forecast()["forecast"].tolist() == pytest.approx([walk.iloc[-1]] * 10, abs=1.5)


def test_gaps_constants_and_never_negative_series():
    frame = sales(50).assign(flat=3.0, fading=np.maximum(0, 47 - np.arange(50.0)), zero=0.0)
    frame.loc[[20, 47], "sales"] = np.nan
    model = seqlab.train(frame, horizon=7, **QUICK)
    ahead = model.forecast().set_index("series")
    assert np.isfinite(ahead[["forecast", "lower", "upper"]]).all(axis=None)
    assert ahead.loc["flat", "forecast"].tolist() == pytest.approx([3] * 7, abs=1e-3)
    assert ahead["lower"].min() == 0
    json.dumps(model.evaluate(), allow_nan=False)


def test_filled_values_are_never_scored():
    frame = pd.DataFrame({"n": np.arange(200.0) * 2})
    frame.loc[180, "n"] = np.nan
    scores = seqlab.train(frame, horizon=1, **QUICK).evaluate()
    assert scores["windows"] == 29  # each step is 2, but for the 4 that follows the gap
    assert scores["predictors"]["last value"]["mae"] == pytest.approx((28 * 2 + 4) / 29, rel=1e-4)


def test_newer_data_and_new_series_are_continued_without_training():
    shops = [sales(700, seed).assign(shop=name) for seed, name in enumerate("abc")]
    model = seqlab.train(
        pd.concat([shop[:600] for shop in shops[:2]]), id="shop", horizon=7, **QUICK
    )
    ahead = model.forecast(pd.concat(shops))
    assert ahead["series"].unique().tolist() == list("abc")
    assert ahead["date"].min() == shops[0]["date"].max() + pd.Timedelta(days=1)
    assert ahead["forecast"].to_numpy().reshape(3, 7).std(0).max() < 1
    assert model.evaluate(pd.concat(shops))["windows"] == 2 * (700 - 600 - 6)
    with pytest.raises(SeqlabError, match="trained on data that is daily"):
        model.forecast(shops[0][::7])


def test_val_continues_the_data():
    frame = sales()
    model = seqlab.train(frame[:500], val=frame[500:], horizon=7, **QUICK)
    assert (
        model.evaluate()["windows"] == 94 and model.forecast()["date"].min() > frame["date"].max()
    )
    with pytest.raises(SeqlabError, match="no overlap"):
        seqlab.train(frame[:500], val=frame[450:], **QUICK)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (5, {}, "minimum is 12"),
        (50, {"horizon": 40}, "The most is 26"),
        (50, {"split": "40,9,9"}, "does not fit"),
        (50, {"split": "1,2"}, "TRAIN,VAL,TEST"),
        (50, {"target": "sails"}, "no column 'sails'"),
    ],
)
def test_impossible_requests_are_refused(rows, options, message):
    with pytest.raises(SeqlabError, match=message):
        seqlab.train(sales(rows), **QUICK | options)


@pytest.mark.parametrize("step", [13, 19, 25], ids=["before the refit", "at its start", "in it"])
def test_resuming_and_moving(write, at_step, step):
    data = write("sales.csv", sales().to_csv(index=False))
    whole = seqlab.train(data, **QUICK)
    at_step(step, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(data, out="run", **QUICK)
    assert len(seqlab.load("run").forecast()) == 14
    assert_same_weights(whole, seqlab.train(out="run", resume=True, quiet=True))
    data.unlink()
    moved = seqlab.load(shutil.move("run", "moved"))
    pd.testing.assert_frame_equal(moved.forecast(plot="plot.png"), whole.forecast())


def test_a_steady_cycle_and_plain_noise_each_get_their_own_interval():
    frame = sales().assign(noise=np.random.default_rng(1).normal(size=600))
    ahead = seqlab.train(frame, horizon=7, **QUICK).forecast()
    widths = (ahead["upper"] - ahead["lower"]).groupby(ahead["series"]).mean()
    assert widths.tolist() == pytest.approx([2.56, 2.56], rel=0.4)  # 80% of a unit normal


def test_another_run_is_a_base_whatever_its_inputs():
    base = seqlab.train(sales(), horizon=7, model="mlp", **QUICK | {"steps": 150})
    table = sales(120, seed=1).assign(moon=np.arange(120) % 29)
    tuned, fresh = (
        seqlab.train(table, known="moon", horizon=7, model="mlp", init=init, **QUICK | {"steps": 1})
        for init in (base, None)
    )
    assert tuned.history["checks"][0]["held_out"] < 0.95 * fresh.history["checks"][0]["held_out"]
