"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\\n"])
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_NEGATIVE = r"^(?:\p{Pd}|\x{2212})(.+)$|^\((.+)\)$|^(.+\d)-$"  # dashes, and accountants' ways

# A mark is surely the decimal one unless it could be grouping thousands.
_SURE_DECIMAL = r"[-+]?((0?|\d{{4,}}){0}\d+|\d+{0}(\d\d?|\d{{4,}})|[\d{1}]+{1}\d{{3}}{0}\d+)"
_DECIMAL_COMMA = re.compile(_SURE_DECIMAL.format(",", r"\."))
_DECIMAL_POINT = re.compile(_SURE_DECIMAL.format(r"\.", ","))
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def uses_decimal_comma(cells: Iterable[str], separator: str) -> bool | None:
    """Judge by a sample of a file's cells. None if they hold numbers that read both ways."""
    marked = [cell.strip() for cell in cells if "," in cell or "." in cell]
    commas, points = (
        sum(1 for cell in marked if form.fullmatch(cell))
        for form in (_DECIMAL_COMMA, _DECIMAL_POINT)
    )
    if commas or points:
        return commas > points
    if separator in ",;":  # spreadsheets choose the semicolon because the comma is taken
        return separator == ";" and any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in marked)
    return None if any(_EITHER.fullmatch(cell) for cell in marked) else False


def to_numbers(cells: pa.Array, *, decimal_comma: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where missing or unreadable, and which cells were unreadable."""
    if not pa.types.is_string(cells.type):
        return _finite(cells.cast(pa.float64(), safe=False), np.zeros(len(cells), bool))
    if not decimal_comma:
        try:
            return _finite(cells.cast(pa.float64()), np.zeros(len(cells), bool))
        except pa.ArrowInvalid:
            pass  # some cell needs the slow way
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells.fill_null(""), "NFKC")))
    text = pc.replace_substring_regex(text, _NEGATIVE, r"-\1\2\3")
    group, mark = ("[.' ]", ",") if decimal_comma else ("[,' ]", ".")
    grouped = pc.match_substring_regex(
        text, rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d*)?$"
    )
    text = pc.if_else(grouped, pc.replace_substring_regex(text, group, ""), text)
    text = pc.replace_substring(text, mark, ".")
    readable = pc.match_substring_regex(text, NUMBER)
    unreadable = pc.invert(pc.or_(readable, pc.is_in(text, MISSING)))
    values = pc.if_else(readable, text, None).cast(pa.float64())
    return _finite(values, unreadable.to_numpy(zero_copy_only=False))


def as_number(cell: str) -> float | None:
    """A rough reading of one cell, good enough to recognise a format by."""
    text = unicodedata.normalize("NFKC", cell).strip()
    text = text.replace(",", "" if "." in text or text.count(",") > 1 else ".")
    return float(text) if re.match(NUMBER, text.lower()) else None


def _finite(values: pa.Array, unreadable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers = values.to_numpy(zero_copy_only=False, writable=True)
    infinite = np.isinf(numbers)
    numbers[infinite] = np.nan
    return numbers, unreadable | infinite
