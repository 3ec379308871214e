"""Spots text that stands for numbers or times, in a form that only its owner can read safely."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from itertools import islice

from cgboost.data.columns.parsing import is_code, parse
from cgboost.data.columns.scalars import Plain
from cgboost.data.columns.spelling import folded
from cgboost.data.messages import listed, warn

KEEP = "If it does hold categories, list it in categorical_features."

# These read text that is folded to lower case. They only word a refusal, and never give a value.
_CURRENCY = r"(?:[a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|chf|jpy|cad|aud|inr|rs\.?)"
_DIGITS = r"(?:\d{1,3}(?:[,.'\u2019 ]\d\d)*(?:[,.'\u2019 ]\d{3})+|\d*)(?:[.,]\d+|(?<=\d)\.?)"
_UNIT = r"(?:[%‰°$€£¥₹₩₽]|[^\W\d]{2}|(?<= )[^\W\d]|[dghklmstvw]$)[^\d ]{0,10}(?: [a-z]{2})?[23]?"
_NUMBER = re.compile(
    rf"[-+\u2212(<>~]? ?(?:{_CURRENCY} ?)?[-\u2212(]?{_DIGITS}(?:e[-+]?\d+)?[-)]?"
    rf" ?(?P<unit>{_UNIT})?"
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_TIME = re.compile(
    r"(?:[^\W\d]{2,10}\.?,? )?"  # a weekday
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|(?!0+\D)\d\d?([-/.]) ?(?!0+\D)\d\d?\2 ?(?:\d\d){1,2}"
    r"|(?:19|20)\d\d[-/][01]?\d|[01]?\d[-/](?:19|20)\d\d|\d{4}年\d\d?月(?:\d\d?日)?"
    r"|\d\d?\.?[- ][^\W\d]{3,10}\.?[- ](?:19|20)\d\d"
    rf"|(?:\d{{1,4}}(?:st|nd|rd|th)?[-/ ]?)?{_MONTH}[-/ ]{{0,2}}\d{{1,4}}(?:st|nd|rd|th)?"
    r"|\d{4}[- ]?q[1-4]|q[1-4][-/ ]?\d{4}|-?\d+ days? \+?\d\d|\d+h ?\d+m(?:in)?|pt[\d.hms]{2,}"
    r"|\d{1,3}:\d\d(?:[ap]m)?)(?:[-t :,].*)?"
)
_NO_VALUE = re.compile(r"[\W_]*(?:n[./]?a|nan|nat|null|none|nil|missing|unknown)?[\W_]*|#.*[!?]")
_CODE = re.compile(r"[^\W\d]+[-_ ]?\d\w*")  # such as c118
_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}\d{1,3}")
_REMEDIES = {
    "dates or times": "pandas.to_datetime or Polars' str.to_datetime, giving the format",
    "numbers": "read_csv's options for decimal marks, thousands and missing values, or by "
    "removing the unit and casting",
}
_SAMPLE_VALUES, _LONGEST = 100, 64
_LOOKALIKE_SHARE, _MOST_UNITS = 0.8, 3
_MANY, _MANY_IF_MOST_ROWS = 20, 8


def is_word(text: str) -> bool:
    """Whether it is neither a number nor a time, in any form."""
    return parse(text)[0] == "text" and not _lookalikes([text])[1]


def check_text(counts: Mapping[Plain, int], label: str) -> None:
    """Refuses a column of text that would lose its order as categories.

    A few distinct values lose little, since the trees can learn each one.
    """
    values = sorted(map(str, counts))
    sample = values[:: len(values) // _SAMPLE_VALUES + 1]
    what, alike, has_units = _lookalikes(sample)
    share = len(alike) / len(sample)
    row_share = sum(counts[each] for each in alike) / sum(counts[each] for each in sample)
    others = set(sample).difference(alike)
    are_marks = all(_NO_VALUE.fullmatch(folded(each[:_LONGEST])) for each in others)
    if not alike or (max(share, row_share) < _LOOKALIKE_SHARE and not are_marks):
        return
    if all(map(_ADDRESS.fullmatch, alike)):
        return
    if any(map(is_code, values)) and 2 * sum(each.strip().isdigit() for each in alike) > len(alike):
        if len(values) > _MANY and len({len(each.strip()) for each in alike}) > 1:
            warn(
                f"{label} has digits with a leading zero, so it is read as categories with no "
                f"order. If they are quantities, convert them to numbers. {KEEP}"
            )
        return
    if (
        len(alike) < _MANY_IF_MOST_ROWS
        and others
        and all(each.strip().isalpha() for each in others)
    ):
        return  # a few grades and a word, such as 1, 2, 3 and "none"
    if all(each.strip().isdigit() for each in alike) and _are_codes(values):
        return
    n_alike, n_rows = share * len(values), sum(counts.values())
    is_many = n_alike > _MANY or n_alike >= max(_MANY_IF_MOST_ROWS, n_rows / 2)
    is_mostly_alike = share >= _LOOKALIKE_SHARE or are_marks
    are_plain = len(alike) > 1 and all(parse(each)[0] != "text" for each in alike)
    unread = list(islice((each for each in values if parse(each)[0] == "text"), 3))
    examples = list(dict.fromkeys(unread + alike[:2] + alike[-1:]))
    found = f"{label} is text that looks like {what} ({listed(examples)})"
    remedy = f"Convert it, as with {_REMEDIES[what]}. {KEEP}"
    if (is_many and is_mostly_alike) or (are_plain and are_marks):
        raise ValueError(
            f"{found}, but only plain decimals and ISO 8601 times, all of one kind, can be read "
            f"without a guess. {remedy}"
        )
    if len(alike) > 1 and not has_units:
        warn(f"{found}, and is read as categories with no order. {remedy}")


def _are_codes(values: list[str]) -> bool:
    """Whether those that are not whole numbers are all codes with letters, and there are some."""
    others = [each.strip() for each in values if not each.strip().isdigit()]
    return bool(others) and all(_CODE.fullmatch(each) and is_word(each) for each in others)


def _lookalikes(sample: list[str]) -> tuple[str, list[str], bool]:
    """What most of these look like, those that do, and whether they carry a unit."""
    forms = {each: folded(each[:_LONGEST]) for each in sample}
    times = [each for each, form in forms.items() if _TIME.fullmatch(form)]
    matches = {each: _NUMBER.fullmatch(form) for each, form in forms.items()}
    units = {each: match["unit"] for each, match in matches.items() if match}
    # A measurement has few units. Addresses and product names have many words after a number.
    common = dict(Counter(units.values()).most_common(_MOST_UNITS))
    numbers = [each for each, unit in units.items() if unit in common]
    letters = {unit for unit in common if unit and len(unit) == 1 and unit.isalpha()}
    if len(letters) > 1 and not letters <= set("km"):  # seats or flats, such as 17G and 17H
        numbers = []
    if len(times) >= len(numbers):
        return "dates or times", times, False
    return "numbers", numbers, any(common)
