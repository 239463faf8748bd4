"""The playground, in Chromium and in Firefox."""

import re
from pathlib import Path

import pytest
from browsers import NASTY, assert_accessible, browser, downloaded, page, rows_of  # noqa: F401
from conftest import as_csv, program, prose, sales, served
from playwright.sync_api import expect
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

expect.set_options(timeout=15_000)


def test_it_writes_and_shows_the_odds(page, writer):
    with served(writer) as address:
        page.goto(address)
        expect(page.locator("#result tr")).to_have_count(10)
        page.get_by_label("Prompt").fill(NASTY)
        page.get_by_role("slider", name="Top-k").fill("3")
        expect(page.locator("#result tr")).to_have_count(3)
        expect(page.locator("#inside .text").first).to_have_text(NASTY)
        expect(page.get_by_role("status")).to_contain_text("new to the model")
        page.get_by_role("slider", name="Temperature").fill("0")
        expect(page.locator("#result td").last).to_have_text("100.0%")
        page.get_by_role("button", name="Write").click()
        expect(page.locator("#written")).to_have_text(writer.generate(NASTY, temperature=0))
        assert_accessible(page, "dark")

        page.get_by_label("Prompt").fill(prose(30))
        expect(page.get_by_text("from earlier settings")).to_be_visible()
        expect(page.locator("#inside")).to_contain_text("last 1,000 characters")
        expect(page.get_by_role("status")).to_contain_text("only the last 32 tokens")
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("/v1/completions").first).to_be_visible()
        page.get_by_text("/api/generate").first.click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table .response td").first).to_have_text("200")
        while "/docs" in page.url:
            page.go_back()
        expect(page.locator("#result td").last).to_have_text("100.0%")
        expect(page.locator(".slider b")).to_have_text(["0", "3", "500"])
    page.get_by_role("button", name="Write").click()
    expect(page.get_by_role("alert")).to_contain_text("seqlab serve is still running")
    expect(page.locator("#result")).to_be_empty()


def test_it_labels_each_line_and_a_file(page, judge, write, cli):
    with served(judge) as address:
        page.goto(address)
        page.fill("textarea", "kalo 足球比赛 <b>")
        expect(page.locator("#result th").first).to_have_text("体育")
        expect(page.locator("#result .text")).to_have_text("kalo 足球比赛 <b>")
        page.fill("textarea", "so lovely\nso awful\nkalo")
        expect(page.locator("#result .note b")).to_have_count(3)
        page.get_by_role("slider", name="Threshold").fill("0.7")
        expect(page.locator("#result .note b")).to_have_text(["very good", "-1", "no label"])
        assert_accessible(page)
        page.get_by_label("The lines are one text").check()
        expect(page.locator("#result .text")).to_have_count(1)

        table = write("new.csv", as_csv([("=1+1 lovely", "7"), ("kalo", "8")], ("text", "id")))
        page.set_input_files("[type=file]", table)
        expect(page.get_by_role("status")).to_have_text("new.csv: classifying the column 'text'.")
        cli("classify", judge.path, table, "--threshold", 0.7, "--out", "wanted.csv")
        assert downloaded(page) == Path("wanted.csv").read_bytes()
        assert page.input_value("textarea") == ""

        page.set_input_files("[type=file]", write("lines.txt", "足球比赛\n\nawful".encode("gbk")))
        expect(page.get_by_role("alert")).to_contain_text(re.compile(r"^lines.txt .* encoding"))
        assert "--" not in page.inner_text("#error") and not page.inner_text("#result")
        page.get_by_label("Its encoding").fill("gbk")
        expect(page.locator("#result tbody tr")).to_have_count(3)
        assert [row[:2] for row in rows_of(page)][::2] == [["足球比赛", "体育"], ["awful", "-1"]]


def test_it_translates_lines_and_a_file(page, speller, write):
    with served(speller) as address:
        page.goto(address)
        page.fill("textarea", "305\n77")
        expect(page.locator("#result dd b")).to_have_text(speller.translate(["305", "77"]))
        assert_accessible(page)
        page.set_input_files("[type=file]", write("new.txt", "305\n\n77\n"))
        first, second = speller.translate(["305", "77"])
        wanted = f"source,translation\n305,{first}\n,\n77,{second}\n"
        assert downloaded(page).decode("utf-8-sig") == wanted
        page.set_input_files("[type=file]", write("new.csv", "name,number\na,305\nb,77\n"))
        page.get_by_label("Its text column").fill("number")
        expect(page.get_by_role("status")).to_contain_text("the column 'number'")
        assert rows_of(page) == [["a", "305", first], ["b", "77", second]]


def test_it_forecasts_in_numbers(page, prophet, write, cli):
    with served(prophet) as address:
        page.goto(address)
        expect(page.locator(".x").last).to_have_text("2021-09-03")
        frame = sales(610).drop(index=605)
        newer = write("new.csv", frame.assign(remark="x" * 4000).to_csv(index=False))
        assert newer.stat().st_size > 2_000_000
        page.set_input_files("[type=file]", newer)
        expect(page.locator(".x").last).to_have_text("2021-09-13")
        said = cli("forecast", prophet.path, newer, "--out", "wanted.csv").err.splitlines()
        assert said and page.locator("#notes p").all_inner_texts() == [
            line.replace(str(newer), "new.csv") for line in said
        ]
        assert downloaded(page) == Path("wanted.csv").read_bytes()
        numbers = [float(row[1]) for row in rows_of(page)]
        assert numbers == pytest.approx(prophet.forecast(newer)["forecast"].tolist(), rel=1e-3)
        assert_accessible(page, "dark")

        with write("huge.csv", "").open("wb") as huge:
            huge.truncate(100_000_001)
        page.set_input_files("[type=file]", huge.name)
        expect(page.get_by_role("alert")).to_contain_text("huge.csv is over 100 MB")
        page.fill("textarea", "date,other\n2020-01-01,1")
        expect(page.get_by_role("alert")).to_contain_text("sales")
        expect(page.locator("#result")).to_be_empty()


def test_in_firefox(prophet, write, tmp_path, cli):
    options = webdriver.FirefoxOptions()
    options.binary_location = str(Path(program("firefox")).resolve())
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    service = webdriver.FirefoxService(program("geckodriver"))
    with served(prophet) as address, webdriver.Firefox(options, service) as firefox:

        def find(selector):
            return firefox.find_element("css selector", selector)

        def until(condition):
            WebDriverWait(firefox, 15, 0.1).until(lambda _: condition())

        firefox.get(address)
        find("[type=file]").send_keys(str(newer := write("n.csv", sales(610).to_csv(index=False))))
        find("#level").send_keys(webdriver.Keys.END)
        until(lambda: re.search(r"(?s)99% interval.*2021-09-13", find("#result").text))
        find(".plot").send_keys(webdriver.Keys.LEFT)
        assert find(".chart output").text.startswith("2021-09-12: 99% interval")
        find("[download]").click()
        cli("forecast", prophet.path, newer, "--level", 99, "--out", "wanted.csv")
        got, wanted = tmp_path / "forecast.csv", Path("wanted.csv").read_bytes()
        until(lambda: got.exists() and got.read_bytes() == wanted)
