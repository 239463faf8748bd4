"""The features that `wide.py` leaves at their defaults, each on a small and a large input, through
the command, the library and HTTP. Published models have `published.py`."""

import numpy as np
import pandas as pd
from harness import SCRATCH, budget, saved, seqlab
from wide import LANGUAGES, SECONDS, names_in, row, seconds, table_of

import seqlab as library

SIZES = {"small": 600, "large": 60_000}


def names(count: int) -> pd.DataFrame:
    """Rows of two names from Unicode CLDR, with the language and kind of each."""
    known = pd.DataFrame(
        [(name, code, kind) for code in LANGUAGES for (kind, _), name in names_in(code).items()],
        columns=["name", "language", "kind"],
    )
    first, second = (known.sample(count, replace=True, random_state=s) for s in (0, 1))
    return first.reset_index(drop=True).join(second.reset_index(drop=True).add_suffix("2"))


def generate(seeds: range) -> None:
    for size, count in SIZES.items():
        data = saved("names.csv", names(count).to_csv(index=False))
        flags = "--text", "name", "name2", "--label", "language"
        row("generate", f"{size}, by category", data, *flags)
    data = saved("hindi.txt", "\n".join(names_in("hi").values()))
    row("generate", "12 members", data, "--members", 12)


def classify(seeds: range) -> None:
    for size, count in SIZES.items():
        rows = names(count)
        rows = rows.assign(label=rows["language"] + "|" + rows["kind2"])
        texts = (rows["name"] + "\t" + rows["name2"])[:5000].tolist()
        data, flags = saved("names.csv", rows.to_csv(index=False)), ("--text", "name", "name2")
        label = f"{size}, two columns and several labels"
        row("classify", label, data, *flags, "--label", "label", texts=texts)
        estimator = library.TextClassifier(time=budget(SECONDS))
        fit = seconds(lambda e=estimator, r=rows: e.fit(r["name"], r["language"]))
        predict = seconds(lambda e=estimator, r=rows: e.predict(r["name2"]))
        print(f"TextClassifier, {count:,} texts: fit {fit:.2f} s, predict {predict:.2f} s")


def formats(seeds: range) -> None:
    """Scoring one table, saved in each format and in memory."""
    rows = names(SIZES["large"]).rename(columns={"name": "text", "language": "label"})
    model = library.train(rows[:600], task="classify", out=SCRATCH / "formats", quiet=True)
    writers = {
        "csv": lambda part, path: part.to_csv(path, index=False),
        "json": lambda part, path: part.to_json(path, orient="records"),
        "parquet": lambda part, path: part.to_parquet(path),
        "xlsx": lambda part, path: part.to_excel(path, index=False),
    }
    for count in SIZES.values():
        part = rows[-count:]
        print(f"{count:,} rows in memory: {seconds(lambda p=part: model.evaluate(p)):.2f} s")
        for suffix, write in writers.items():
            write(part, path := SCRATCH / f"rows.{suffix}")
            called = seconds(lambda p=path: model.evaluate(p))
            command = seqlab("eval", model.path, path).seconds
            print(
                f"{count:,} rows as {suffix}: {called:.2f} s, command {command:.2f} s", flush=True
            )


def translate(seeds: range) -> None:
    english, german = names_in("en"), names_in("de")
    pairs = pd.DataFrame([(f"{english[k]}.", f"{german[k]}.") for k in german if k in english])
    data = saved("pairs.csv", pairs.to_csv(index=False, header=["source", "target"]))
    for count in (2, 200):
        lines = [" ".join(pairs[0][start:][:5]) for start in range(count)]
        row("translate", f"{count} lines of five sentences", data, texts=lines)


def forecast(seeds: range) -> None:
    """Made-up daily sales, with a promotion that is known a fortnight ahead."""
    rng, days = np.random.default_rng(0), pd.date_range("2022", periods=744)
    for size, shops in (("small", 1), ("large", 50)):
        levels = [f"shop {i}" for i in range(shops)], [*"abcdefghij"[: shops + 1]], days
        rows = pd.MultiIndex.from_product(levels, names=["shop", "item", "date"]).to_frame(False)
        rows["promotion"] = rng.binomial(1, 0.1, len(rows))
        rows["sales"] = rng.poisson((10 + rows["date"].dt.day_of_week) * (1 + rows["promotion"]))
        rows["sales"] = rows["sales"].where(rows["date"] < days[-14]).astype("Int64")
        flags = "--horizon", 14, "--id", "shop", "item"
        data, known = saved("sales.csv", rows.to_csv(index=False)), ("--known", "promotion")
        row("forecast", f"{size}, known inputs", data, *flags, *known, "--holidays", "US")
        across = rows.dropna().pivot(index=["shop", "item"], columns="date", values="sales")
        row("forecast", f"{size}, dates across", saved("across.csv", across.to_csv()), *flags)


if __name__ == "__main__":
    table_of(generate, classify, formats, translate, forecast)
