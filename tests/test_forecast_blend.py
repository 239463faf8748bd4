"""ETS, Theta, their blend with the network, and its intervals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.forecasting.theta import ThetaModel

import seqlab
from seqlab.tasks.forecast import blend, smoothing
from seqlab.tasks.forecast.adjustment import Root, adjustment
from seqlab.tasks.forecast.blend import Evidence
from seqlab.tasks.forecast.predictors import Forecasts
from seqlab.tasks.forecast.seasons import profile
from seqlab.tasks.forecast.windows import Origins
from seqlab.training.cost import COST

QUICK = {"task": "forecast", "steps": 40, "quiet": True, "device": "cpu"}


def wandering(seed, length=120):
    rng = np.random.default_rng(seed)
    return 100 + (0.3 + rng.normal(size=length)).cumsum() + rng.normal(size=length)


def monthly(values, **columns):
    dates = pd.date_range("2014-01-01", periods=len(values), freq="MS")
    return pd.DataFrame({"month": dates, **columns, "sales": values})


@pytest.mark.parametrize("seed", range(3))
def test_theta_is_the_librarys(seed):
    values = wandering(seed)
    theirs = ThetaModel(values, deseasonalize=False).fit().forecast(12)
    np.testing.assert_allclose(
        smoothing.smoothed(values, np.array([120]), 12)[1][0], theirs, atol=0.1
    )


def test_a_later_origin_is_the_librarys_forecast_with_the_same_parameters():
    values = wandering(0)
    ours = smoothing.fitted_ets(values, np.array([80, 110]), 9, has_trend=True).middle[1]
    options = {"trend": "add", "damped_trend": True}
    model = ETSModel(values[:80], **options)
    found = model.fit([0.5, *model.start_params[1:]], disp=False, factr=smoothing.TOLERANCE).params
    np.testing.assert_allclose(ours, ETSModel(values[:110], **options).smooth(found).forecast(9))


@given(st.integers(0, 99), st.integers(4, 60) | st.integers(150, 190))
def test_no_forecast_sees_past_its_origin(seed, origin):
    values = wandering(seed, 200)
    changed = np.where(np.arange(200) < origin + 3, values, -values)
    first, second = (
        smoothing.smoothed(v, np.array([origin, origin + 3]), 5) for v in (values, changed)
    )
    np.testing.assert_allclose(first, second, rtol=1e-12)
    assert np.isfinite(first).all()


@pytest.mark.parametrize(("memory", "left", "growth"), [(0.8, 0.0, 1 / 0.36), (1.0, 1.0, 48)])
def test_a_passing_swing_fades_and_a_random_walks_step_stays(memory, left, growth):
    shocks = np.append(np.random.default_rng(0).normal(size=2000), [3, 3])
    values = lfilter([1], [1, -memory], shocks)
    [ets], _, [variance] = smoothing.smoothed(values, np.array([len(values)]), 48)
    assert 1 + (ets[-1] - values[-1]) / 5.4 == pytest.approx(left, abs=0.35)
    assert variance[-1] / variance[0] == pytest.approx(growth, rel=0.3)


def test_intervals_widen_once_a_later_file_shows_them_too_narrow(tmp_path):
    noise = np.random.default_rng(0).normal(size=700)
    days = pd.date_range("2020-01-01", periods=700)
    calm = pd.DataFrame({"day": days, "sales": 50 + noise})
    # Every other week is wild, and the newest are calm, so only the errors since show the risk.
    is_wild = (np.arange(700) // 7 % 2 == 1) & (days > days[400]) & (days < days[600])
    wild = calm.assign(sales=50 + noise * np.where(is_wild, 30, 1))
    model = seqlab.train(calm[:400], horizon=7, out=tmp_path / "run", **QUICK)

    def width(frame):
        made = model.forecast(frame)
        return (made["upper"] - made["lower"]).mean()

    assert width(calm) == pytest.approx(2 * 1.28, rel=0.25)
    assert width(wild) > 1.15 * width(calm)
    assert width(wild) > 1.15 * width(wild[600:].assign(day=days[300:400]))


def test_a_season_multiplies_or_adds_as_the_series_shows():
    rng, months = np.random.default_rng(0), np.arange(120)
    wave, noise = np.sin(months * np.pi / 6), rng.normal(size=120)
    growing = 100 * 1.02**months * (1 + 0.3 * wave + 0.01 * noise)
    steady = 100 + 8 * months + 30 * wave + noise
    degrees = [adjustment(v, np.zeros((120, 0)), [], [12])[0].degree for v in (growing, steady)]
    assert degrees[0] > 1 and degrees[1] == 1


@given(st.lists(st.floats(-1e6, 1e6) | st.integers(0, 3), min_size=1))
def test_a_root_is_undone(values):
    root = Root.of(values := np.array(values, float))
    np.testing.assert_allclose(root.back(root.forward(values)), values, atol=1e-6)


def test_a_season_is_kept_and_noise_is_not():
    noise = np.random.default_rng(0).normal(size=360)
    wave = 5 * np.sin(np.arange(360) * np.pi / 6)
    np.testing.assert_allclose(profile(wave + noise + np.arange(360), 12), wave[:12], atol=1)
    assert np.abs(profile(noise, 120)).mean() < 0.2


def evidence(count, spread=1.0, seed=0):
    """The network is right but for noise, and the others have errors of their own besides."""
    rng = np.random.default_rng(seed)
    future = rng.normal(0, spread, (count, 4))
    middles = {name: rng.normal(0, 1, (count, 4)) for name in ("last value", "ETS", "Theta")}
    middles["network"] = np.zeros((count, 4))
    widths = dict.fromkeys(("network", "ETS"), np.ones((2, count, 4)))
    origins = Origins(np.zeros(count, int), np.arange(count), np.full(count, count))
    return Evidence(Forecasts(middles, widths), origins, future, np.zeros(count, bool))


def test_the_weights_leave_the_prior_as_evidence_grows():
    few, many = (blend.fit(evidence(n), "network", 500, False).weights for n in (4, 20_000))
    assert few["network"] < 0.35 and many["network"] > 0.85
    assert sum(many.values()) == pytest.approx(1)


@pytest.mark.parametrize("spread", [0.2, 5])
@pytest.mark.parametrize("level", [20, 50, 80, 95, 99])
def test_intervals_hold_their_level_whatever_the_widths_were(spread, level):
    factor = blend.fit(evidence(3000, spread), "network", 500, True).factor("network", level)
    held = np.mean(np.abs(evidence(9000, spread, seed=1).future) <= factor)
    assert held == pytest.approx(level / 100, abs=0.02 if level < 95 else 0.008)


def test_intervals_hold_for_one_short_series():
    held = []
    for seed in range(25):
        values = wandering(seed, 46)
        made = seqlab.train(pd.Series(values[:40]), horizon=6, **QUICK | {"steps": 10}).forecast()
        held.append((made["lower"] <= values[40:]) & (values[40:] <= made["upper"]))
    assert 0.7 < np.mean(held) < 0.92


def test_an_old_dip_does_not_end_the_growth():
    months = np.arange(144)
    trend = 100 + 0.9 * months - 14 * np.clip((months - 85) / 8, 0, 1)
    values = trend * (1 + 0.1 * (months % 12 == 11)) + np.random.default_rng(0).normal(size=144)
    made = seqlab.train(monthly(values[:120]), horizon=24, **QUICK).forecast()
    assert made["forecast"].mean() == pytest.approx(values[120:].mean(), rel=0.025)


@pytest.mark.parametrize("weeks", [91, 143])
def test_last_years_peaks_come_again(weeks):
    values = (
        1000
        + 600 * (np.arange(weeks + 13) % 52 == 46)
        + np.random.default_rng(0).normal(0, 30, weeks + 13)
    )
    table = pd.DataFrame(
        {"week": pd.date_range("2021-02-05", periods=weeks, freq="7D"), "v": values[:weeks]}
    )
    made = seqlab.train(table, horizon=13, **QUICK).forecast()["forecast"]
    assert made[7] > 1450 and made.drop(7).between(920, 1080).all()


def test_two_years_show_a_season():
    year = np.array([80, 82, 90, 95, 100, 98, 105, 104, 97, 101, 135, 210])
    values = np.tile(year, 2) + np.random.default_rng(0).normal(0, 3, 24)
    made = seqlab.train(monthly(values), horizon=12, **QUICK).forecast()
    assert made["forecast"].tolist() == pytest.approx(year, rel=0.1)


def test_series_of_unequal_length_and_one_that_has_ended(capsys):
    rng = np.random.default_rng(0)
    firms = [
        monthly(2000 + (120 + rng.normal(0, 30, 48)).cumsum(), firm=f"F{i}")[start:end]
        for i, (start, end) in enumerate([(0, 48), (0, 48), (34, 48), (43, 48), (0, 46), (0, 20)])
    ]
    model = seqlab.train(pd.concat(firms), horizon=3, **QUICK)
    made = model.forecast().groupby("series").last()
    assert "F5 (to 2015-08-01)" in capsys.readouterr().err and "F5" not in made.index
    assert str(made["date"]["F4"].date()) == "2018-01-01"  # from its own end
    for firm, ahead in zip(firms, made["forecast"], strict=False):
        assert 150 < ahead - firm["sales"].iloc[-1] < 500


def test_a_running_total_goes_on_rising():
    total = np.random.default_rng(0).poisson(200 / (1 + np.exp(8 - np.arange(60) / 5))).cumsum()
    made = seqlab.train(pd.Series(total), horizon=10, **QUICK).forecast(level=99)
    assert made["lower"].min() >= total[-1] and made["forecast"].is_monotonic_increasing
    assert made["forecast"].iloc[-1] - total[-1] == pytest.approx(2000, rel=0.4)


@pytest.mark.parametrize("model", ["best", "mlp"])
def test_intermittent_forecasts_add_up_to_the_demand(model):
    rng = np.random.default_rng(0)
    demand = rng.integers(1, 4, (40, 60)) * (rng.random((40, 60)) < 0.25)
    table = pd.concat(monthly(row, part=f"P{i}") for i, row in enumerate(demand))
    trained = seqlab.train(table, model=model, horizon=6, **QUICK | {"steps": 100})
    assert trained.forecast()["forecast"].mean() == pytest.approx(0.5, abs=0.1)
    assert "RMSSE" in trained.verdict and "no skill" in trained.verdict


def test_the_verdict_is_by_series_and_mixes_no_units(cli):
    rng = np.random.default_rng(0)
    steps = rng.normal(size=600)
    table = pd.DataFrame({"close": 900 + 9 * steps.cumsum(), "change": steps})
    model = seqlab.train(
        table.assign(cycle=np.arange(600) % 5 + steps[::-1] / 9), season=5, **QUICK
    )
    *failing, best = model.evaluate()["by_series"]
    assert best == "cycle"
    assert f"on 1 of 3 series. No skill is shown on {', '.join(failing)}." in model.verdict
    assert "MAE" not in model.verdict and "mae " not in cli("eval", model.path).out
    assert not model.evaluate()["has_skill"]


def test_with_many_series_the_worst_are_named_and_ets_gets_what_time_there_is(monkeypatch):
    rng, wave = np.random.default_rng(0), 50 + 9 * np.sin(np.arange(72) * np.pi / 6)
    table = pd.concat([monthly(wave + rng.normal(size=72), shop=f"S{i}") for i in range(40)])
    table.loc[(table["shop"] == "S7") & (table.index > 65), "sales"] += 30
    # Its errors are the smallest of all, and yet the last value's are smaller.
    table.loc[table["shop"] == "S9", "sales"] = np.r_[rng.normal(50, 9, 36), np.full(36, 50)]
    monkeypatch.setattr("seqlab.tasks.forecast.prepare.MAX_SMOOTHED_BACKTESTS", 10)
    monkeypatch.setattr(COST, "smoothed_series", 5)
    model = seqlab.train(table, horizon=6, **QUICK)
    assert [*model.evaluate()["by_series"]][:2] == ["S9", "S7"]
    assert "The worst series" in model.verdict
    assert (
        "backtested on 10 of the 40" in model.verdict and "time for 24 of its 40" in model.verdict
    )
    pd.testing.assert_frame_equal(model.forecast(table), model.forecast())
    assert model.evaluate(table)["mase"] == pytest.approx(model.evaluate()["mase"])
