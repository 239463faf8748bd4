"""The report, in Chromium."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from browsers import NASTY, WIDTH, assert_accessible, browser, downloaded, page, rows_of  # noqa: F401
from conftest import TINY, as_csv, chinese, ctrl_c, prose, reviews, sales

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.tasks.forecast.unseen import Unseen
from seqlab.tasks.generate.verdict import copied_characters
from seqlab.web.ranking import is_clear

FOLDER = '<b onclick="x">体育'


def show(page, runs):
    page.goto(seqlab.report(runs).absolute().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    assert page.locator("script").count() == 1 and not page.locator("[onclick]").count()
    return page.inner_text("body")


def test_a_generators_report(page, write):
    text = (prose(150) + chinese(100)).replace("at dawn", NASTY).replace("在桥下", NASTY)
    model = seqlab.train(write(f"{FOLDER}.txt", text), out=FOLDER, steps=150, context=64, **TINY)
    shown = show(page, model)
    assert page.inner_text("h1") == FOLDER and f"{FOLDER}.txt" in shown and NASTY in shown
    assert "quotes the data" in page.inner_text("header") and str(Path.cwd()) not in shown
    headings = ["Verdict", "Curves", "Settings", "Samples", "Surprise", "Inside"]
    assert page.locator("h2").all_inner_texts() == headings
    assert model.verdict.splitlines()[-1] in shown and "\ufffd" not in shown
    copied = page.locator("mark").all_text_contents()
    assert copied and all(run[:10] in text and run[-10:] in text for run in copied)
    assert_accessible(page)
    assert page.locator(".heads button").count() == model.plan.shape.heads
    page.locator(".heads button").first.click()
    tokens = page.locator(".attention .text span")
    tokens.nth(3).hover()
    shades = tokens.evaluate_all("all => all.map(t => Number(t.style.getPropertyValue('--a')))")
    assert max(shades[:4]) == 1 and not any(shades[4:])


def test_the_other_tasks_reports_show_markup_as_text(page, write):
    rows = reviews(200, cues={NASTY: "lovely", "b": NASTY})
    rows = [(text, rows[i - 1][1] if i % 4 == 0 else label) for i, (text, label) in enumerate(rows)]
    judge = seqlab.train(write("r.csv", as_csv(rows)), task="classify", steps=20, **TINY)
    assert "but labelled" in show(page, judge)
    assert NASTY in page.inner_text(".confusion")
    assert_accessible(page, "dark")
    counts = [int(cell or 0) for cell in page.locator(".confusion td.up").all_inner_texts()]
    assert counts == np.ravel(judge.evaluate()["confusion"]).tolist()

    pairs = as_csv([(f"{i} {NASTY}", f"{NASTY} {i}") for i in range(60)], ("source", "target"))
    speller = seqlab.train(write("p.csv", pairs), task="translate", steps=60, **TINY)
    assert NASTY in show(page, speller) and page.locator(".pair .grid").count() == 5

    sales().rename(columns={"sales": NASTY}).to_csv("s.csv", index=False, quoting=csv.QUOTE_ALL)
    assert NASTY in show(page, seqlab.train("s.csv", task="forecast", steps=5, quiet=True))
    keys = page.locator(".chart").first.locator(".key").all_inner_texts()
    assert keys == ["80% interval", "history", "backtest", "forecast"]


def test_a_comparison_is_shown_side_by_side(page, book, cli, judge):
    flags = "--models", "bigram,lstm,gpt", "--steps", 30, "--out", "race", "--json"
    scores = {e["model"]: e["nats_per_char"] for e in json.loads(cli("compare", book, *flags).out)}
    best, second, _ = ranked = sorted(scores, key=scores.get)
    shown = show(page, "race")
    assert (
        f"{best} is best, at {scores[best]:.3f} (nats a character). It leads {second} by" in shown
    )
    assert f"{scores[second] - scores[best]:.3f}, which is more than chance" in shown
    standings = rows_of(page.locator("table").first)
    assert [row[:2] for row in standings[:3]] == [[name, f"{scores[name]:.3f}"] for name in ranked]
    assert "lower is better" in shown and shown.count("Hidden units") == 1
    settings = {name: [*map(bool, cells)] for name, *cells in rows_of(page.locator(".settings"))}
    assert (settings["heads"], settings["width"]) == ([False, False, True], [False, True, True])
    assert page.locator("h3").all_inner_texts()[:3] == ["bigram", "lstm", "gpt"]
    words = seqlab.train(book, tokenizer="word", steps=2, **TINY)
    assert "differ in their kind of tokenizer" in show(page, ["race/lstm", words])
    Path("lstm-report.html").unlink()
    assert cli("report", "race/lstm", "race/gpt").out == "lstm-report.html\n"
    assert cli("report", "race/lstm").out == "lstm-report-2.html\n"
    assert "already exists" in cli("report", "race", "--out", "lstm-report.html").err
    with pytest.raises(SeqlabError, match="share a task"):
        seqlab.report(["race/gpt", judge])


def test_a_report_on_a_run_whose_data_is_gone(each_task):
    model = each_task
    manifest = Path(shutil.copytree(model.path, "run"), "run.json")
    manifest.write_text(manifest.read_text().replace(json.dumps(model.manifest.data[0]), '"gone"'))
    html = seqlab.report("run").read_text("utf-8")
    assert "has moved" in html
    assert ("quotes the data" in html) == (model.task == "generate")


def test_a_report_on_an_unfinished_run(book, at_step):
    at_step(12, ctrl_c)
    with pytest.raises(Interrupted):
        seqlab.train(book, steps=20, out="run", **TINY)
    assert "has not finished" in seqlab.report("run").read_text("utf-8")


def test_what_the_views_show_is_true(writer, judge, prophet, write):
    text = prose(12, seed=5) + "你好🙂"
    reading, scores = writer.inspect(text), writer.evaluate(write("text.txt", text))
    assert "".join(reading.tokens) == text and reading.tokens[-3:] == ["你", "好", "🙂"]
    assert reading.surprise.sum() == pytest.approx(scores["bits_per_char"] * len(text), rel=0.02)
    np.testing.assert_allclose(reading.attention[2].sum(2), 1, atol=1e-5)

    found = judge.explain("kalo awful mida")
    assert found.label == "-1" and found.words[np.argmax(found.pulls)] == " awful"

    known = "山有木兮木有枝，心悦君兮君不知"
    marks = copied_characters(["ab", f"é{known}!"], [["x"], [f"。{known}?"]])
    assert [mark.tolist() for mark in marks] == [[False] * 2, [False, *[True] * len(known), False]]

    replayed, fitted = Unseen(prophet, prophet.data).replay(np.array([0]), 600)[0], 510
    assert np.isnan(replayed[:fitted]).all()
    assert np.abs(replayed - prophet.data.values[0])[fitted:].mean() < 1.5


def test_a_chart_gives_its_values(page, prophet):
    show(page, prophet)
    assert page.locator("h2").first.inner_text() == "Forecast"
    first, *_, last = prophet.forecast().itertuples()
    assert f"sales: {first.forecast:.2f} for 2021-08-28" in page.inner_text(".lead")
    assert page.locator(".unit").all_inner_texts()[:2] == ["↑ sales", "date, daily →"]
    plot, reading = page.locator(".plot").first, page.locator(".chart output").first
    plot.focus()
    assert re.fullmatch(f"2021-09-03: .*; forecast {last.forecast:.4g}", reading.inner_text())
    plot.press("ArrowLeft")
    assert reading.inner_text().startswith("2021-09-02")
    plot.tap(position={"x": 1, "y": 50})
    assert reading.inner_text().startswith(f"2021-06-29: history {sales().sales[540]:.4g}")
    assert len(downloaded(page).splitlines()) == 8
    assert_accessible(page)


def test_the_series_that_fails_is_named(page):
    noise = np.random.default_rng(0).normal(size=600)
    options = {"task": "forecast", "model": "linear", "steps": 5, "quiet": True}
    model = seqlab.train(sales().assign(noise=noise), **options)
    assert "The weakest series is “noise”" in show(page, model)
    worst, best = rows_of(page.locator("section", has_text="weakest series"))
    assert re.search("no better than the mean|could be chance", worst[-1])
    assert (best[0], best[-1]) == ("sales", "It beats the last value and the mean.")
    assert "backtest" in page.locator(".key").all_inner_texts()
    assert "data in memory, and keeps no copy" in show(page, model.path)
    other = seqlab.train(sales().assign(noise=noise), horizon=3, **options)
    assert "differ in their horizon" in show(page, [model, other])
    assert "is best" not in page.inner_text("main")


def test_among_many_classes_the_weakest_come_first(page):
    cues = {f"{'a long label that ' * 3}{i}": f"cue{i}word" for i in range(30)}
    weak, twin = [*cues][-2:]
    rows = reviews(600, cues=cues | {weak: cues[twin]})
    model = seqlab.train([{"text": t, "label": c} for t, c in rows], task="classify", quiet=True)
    show(page, model)
    assert {weak, twin} == {*re.findall("“(.*?)”", page.locator(".lead").inner_text())}
    labels = page.locator(".confusion th[scope=row]").all_inner_texts()
    assert {label.rpartition(" (")[0] for label in labels[:2]} == {weak, twin}
    cells = [int(cell or 0) for cell in page.locator(".confusion td.up").all_inner_texts()]
    matrix, figures = np.reshape(cells, (24, 25)), model.evaluate()["classes"]
    for label, row, right in zip(labels, matrix, matrix.diagonal(), strict=True):
        own = figures[label.rpartition(" (")[0]]
        assert (row.sum(), right) == (own["texts"], round(own["recall"] * own["texts"]))


def test_a_lead_is_clear_only_if_it_is_steady():
    rng = np.random.default_rng(0)
    assert 0.01 < np.mean([is_clear(rng.normal(size=20)) for _ in range(1000)]) < 0.04
    assert is_clear(1 + rng.normal(size=20)) and not is_clear(np.zeros(20))
    assert not is_clear(-np.ones(20)) and not is_clear(np.ones(1))


def test_a_run_does_not_clearly_lead_its_copy(each_task):
    html = seqlab.report([each_task, shutil.copytree(each_task.path, "copy")]).read_text("utf-8")
    assert re.search(r"It leads copy by 0\.0+( points)?, which could be chance", html)
