"""The report and the playground, in Chromium."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, as_csv, chinese, ctrl_c, program, prose, reviews, sales, served
from playwright.sync_api import expect, sync_playwright

import seqlab
from seqlab import Interrupted, SeqlabError
from seqlab.tasks.forecast.unseen import Unseen
from seqlab.tasks.generate.verdict import copied_characters

NASTY = "<script>alert(1)</script><b>体育"
FOLDER = '<b onclick="x">体育'


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A phone's, which must meet no error, run no stray script and ask nothing of the internet."""
    page, faults = browser.new_page(viewport={"width": 380, "height": 800}), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda said: "Security" in said.text and faults.append(said.text))
    own = ("file:", "data:", "http://127.0.0.1")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    assert not faults
    page.close()


def show(page, runs):
    page.goto(seqlab.report(runs).absolute().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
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
    assert NASTY in page.locator(".confusion th[scope=row]").all_inner_texts()
    counts = [int(cell or 0) for cell in page.locator(".confusion td.up").all_inner_texts()]
    assert counts == np.ravel(judge.evaluate()["confusion"]).tolist()

    pairs = as_csv([(f"{i} {NASTY}", f"{NASTY} {i}") for i in range(60)], ("source", "target"))
    speller = seqlab.train(write("p.csv", pairs), task="translate", steps=60, **TINY)
    assert NASTY in show(page, speller) and page.locator(".pair .grid").count() == 5

    sales().rename(columns={"sales": NASTY}).to_csv("s.csv", index=False, quoting=csv.QUOTE_ALL)
    assert NASTY in show(page, seqlab.train("s.csv", task="forecast", steps=5, quiet=True))
    keys = page.locator(".chart").last.locator(".key").all_inner_texts()
    assert keys == ["80% interval", "history", "backtest", "forecast"]


def test_a_comparison_is_shown_side_by_side(page, book, cli, judge):
    cli("compare", book, "--models", "bigram,lstm,gpt", "--steps", 5, "--out", "race")
    assert "hidden units" in show(page, "race").lower()
    assert page.locator("h3").all_inner_texts()[:3] == ["bigram", "lstm", "gpt"]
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
    assert "is gone" in html or "has moved" in html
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


def test_the_playground_writes_and_shows_the_odds(page, writer):
    with served(writer) as address:
        page.goto(address)
        expect(page.locator("#result tr")).to_have_count(10)
        page.fill("[name=prompt]", NASTY)
        page.fill("[name=top_k]", "3")
        expect(page.locator("#result tr")).to_have_count(3)
        expect(page.locator("#inside .text").first).to_have_text(NASTY)
        page.fill("[name=temperature]", "0")
        expect(page.locator("#result td").last).to_have_text("100.0%")
        page.get_by_role("button", name="Write").click()
        expect(page.locator("#written")).to_have_text(writer.generate(NASTY, temperature=0))
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("/v1/completions").first).to_be_visible()


def test_the_playground_of_the_other_tasks(page, judge, speller, prophet, write):
    with served(judge) as address:
        page.goto(address)
        page.fill("textarea", "kalo 足球比赛 <b>")
        expect(page.locator("#result th").first).to_have_text("体育")
        expect(page.locator("#result .text")).to_have_text("kalo 足球比赛 <b>")
    with served(speller) as address:
        page.goto(address)
        page.fill("textarea", "305")
        expect(page.locator("#result dd b")).to_have_text(speller.translate("305"))
    with served(prophet) as address:
        page.goto(address)
        expect(page.locator(".x").last).to_have_text("2021-09-03")
        page.set_input_files("[type=file]", write("new.csv", sales(610).to_csv(index=False)))
        expect(page.locator(".x").last).to_have_text("2021-09-13")
        page.fill("textarea", "date,other\n2020-01-01,1")
        expect(page.get_by_role("alert")).to_contain_text("sales")
