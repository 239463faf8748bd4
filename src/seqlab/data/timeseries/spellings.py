"""Telling a date by its shape, without the libraries that reading one takes."""

import re

MONTHS = {
    "jan": 1, "feb": 2, "mar": 3, "apr": 4, "may": 5, "jun": 6,
    "jul": 7, "aug": 8, "sep": 9, "oct": 10, "nov": 11, "dec": 12,
}  # fmt: skip
MONTH = rf"(?i)(?<![a-z])({'|'.join(MONTHS)})(r?uary|ch|il|e|y|ust|t|t?ember|ober)?(?![a-z])"
THOUSANDS = r"\d{1,3}(\.\d{3})+(,\d+)?"
SHAPE = (
    r"\d+[./-] ?\d+[./-] ?\d+"
    r"|^\d{4}([/-]\d\d?$|[ /-]?[QWM]\d|\s*年)"
    r"|^\d\d?[/-]\d{4}$|^Q\d.?\d{4}$"
)


def looks_like_dates(cells: list[str]) -> bool:
    """By shape alone. A bare number is not enough: it may be a value."""
    sample = [cell for cell in cells if cell]
    return sum(map(looks_like_a_date, sample)) > 0.6 * len(sample)


def looks_like_a_date(cell: str) -> bool:
    if len(cell) > 50 or re.fullmatch(THOUSANDS, cell):
        return False
    return bool(re.search(SHAPE, cell) or (re.search(MONTH, cell) and re.search(r"\d\d", cell)))
