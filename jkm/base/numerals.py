"""Numbers and dates that were stored as strings, and so would pass for labels."""

import re

import numpy as np

from jkm.base.cells import Place

# As people write a number: -1,234.5, 1e-3, $12, (12), 12-, 12%, <0.1, 1.2M, 12 kg.
NUMERAL = re.compile(
    r"[\s(+\-−<>~$€£¥]*[.,]?\d[\d\s.,'_]*([eE][+-]?\d+)?[kKMB]?([-%$€£¥)]|(?<= )[^\W\d]{1,4})?"
)
# And a date or a time: 2024-01-31, 1/31/24 09:30, 31.01.2024, 31 Jan 2024, January 31, 2024.
DATE = re.compile(
    r"(\d{1,4}([-/:]\d{1,4}){1,2}|\d\d?\.\d\d?\.\d{4}|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([T ][\d:.+\-Z ]+)?"
)
CODE = re.compile(r"\d+(\.0|[A-Za-z])?")
# Up to this many whole numbers are codes, even if none is repeated.
FEW_CODES = 9
# More numerals than this are measurements even if they are repeated, unless all could be codes.
MANY_NUMERALS = 20
# A column is judged by about this many of its labels.
JUDGED = 256


def refuse_numerals(place: Place, labels: np.ndarray) -> None:
    """Refuse a column of labels that look like measurements, and not like a few repeated codes."""
    levels = sorted(set(labels.tolist()), key=repr)
    count = len(levels)
    # Sorting puts marks such as "?" and "" at the ends.
    some = (*levels[:: -(-count // JUDGED)], levels[-1])
    texts = list(dict.fromkeys(map(_as_text, some)))
    are_codes = all(map(CODE.fullmatch, texts))
    distinct = count > max(len(labels) / 2, FEW_CODES if are_codes else 2)
    many = count > MANY_NUMERALS and not are_codes
    for kind, pattern, telling in ("dates", DATE, distinct), ("numbers", NUMERAL, distinct or many):
        found = list(filter(pattern.fullmatch, texts)) if telling else []
        if len(found) > len(texts) / 2:
            others = [text for text in texts if not pattern.fullmatch(text)]
            marks = f", and drop or impute cells such as {others[0]!r}" if others else ""
            raise place.error(
                f"has {kind} stored as strings, such as {found[0]!r},",
                f"Convert them to {kind}{marks}. If they are labels, make the column categorical.",
            )


def _as_text(label: object) -> str:
    return (label.decode("latin-1") if isinstance(label, bytes) else str(label)).strip()
