"""Numbers and dates as people write them. What could be read in two ways is never guessed."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from math import isfinite

_MAX_CHARACTERS = 100
_NUMBERS = {
    "point": re.compile(
        r"[-+]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, '’]\d{2,3})*[, '’]\d{3})(\.\d*)?(e[-+]?\d{1,3})?"
    ),
    "comma": re.compile(r"[-+]?(?=,?\d)(\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,\d*)?(e[-+]?\d{1,3})?"),
}
_FIGURES = {
    "point": re.compile(r"-?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)(?:\.(\d+))?", re.ASCII),
    "comma": re.compile(r"-?(0|[1-9]\d*|[1-9]\d{0,2}(\.\d{3})+)(?:,(\d+))?", re.ASCII),
}
_SPREADSHEET_DIGITS = 15
_PLAIN = {"point": str.maketrans("", "", ", '’"), "comma": str.maketrans(",", ".", ". '’")}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]\s*(.+))?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<!-)\d\d)(?:,?\s+(.+))?")
"""Not 24-01-22, which is as likely to start with its year."""
_WITH_NAMED_MONTH = re.compile(r"(\w+)[-, ]+(\w+)[-, ]+(\d{4}|\d\d)(?:,?\s+(.+))?")
_NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_NOT_A_DATE = "is not a date; write it like 2024-01-31"


@dataclass(frozen=True)
class Notation:
    """A file's conventions, where they are known. The methods raise `ValueError` with what to say."""

    decimal: str | None = None
    date_order: str | None = None
    point_is_usual: bool = True

    def number(self, text: str, *, whole: bool) -> int | float:
        if len(text) < 19 and text.isdecimal():
            return int(text)
        readings = _number_readings(text, [self.decimal] if self.decimal else _NUMBERS)
        if not readings:
            if _number_readings(text, _NUMBERS):
                raise ValueError(f"is not a number with a decimal {self.decimal}; see the option `decimal`")
            raise ValueError("is not a number")
        number, *others = set(readings.values())
        if others:
            if whole or "," in text or not self.point_is_usual:
                raise ValueError(
                    f"could be {' or '.join(f'{value.normalize():f}' for value in readings.values())}; "
                    "set the option `decimal` to point or comma"
                )
            number = readings["point"]
        if not isfinite(number):
            raise ValueError("is too large a number")
        if number != number.to_integral_value():
            if whole:
                raise ValueError("is not a whole number")
            return float(number)
        # However it is written, as in a workbook. Only the likes of 1e30 are no count of anything.
        return float(number) if not whole and "e" in text.lower() and abs(number) >= 2**63 else int(number)

    def figure(self, text: str) -> tuple[float, str] | None:
        """The number in a cell of no known type, and a spreadsheet's format that shows it as it was written.

        `None` for whatever would lose by it, such as `007`, `+49` or an id of 16 digits.
        """
        if len(text) > 2 * _SPREADSHEET_DIGITS or sum(map(str.isdigit, text)) > _SPREADSHEET_DIGITS:
            return None
        marks = [self.decimal] if self.decimal else _FIGURES
        found = {mark: match for mark in marks if (match := _FIGURES[mark].fullmatch(text))}
        if not found or (len(found) > 1 and ("," in text or ("." in text and not self.point_is_usual))):
            return None
        mark, match = next(iter(found.items()))
        if match[2] and not match[3] and text.count(".") == 3:  # 192.168.100.200
            return None
        pattern = ("#,##0" if match[2] else "0") + (f".{'0' * len(match[3])}" if match[3] else "")
        return float(text.translate(_PLAIN[mark])), pattern

    def moment(self, text: str) -> datetime:
        text = _normal(text)
        clock = None
        days: set[date] = set()
        if match := _YEAR_FIRST.fullmatch(text):
            days, clock = _days((int(match[1]), int(match[2]), int(match[3]))), match[4]
        elif match := _YEAR_LAST.fullmatch(text):
            readings, clock = _date_readings(match, _year(match[4])), match[5]
            if self.date_order and readings and self.date_order not in readings:
                raise ValueError(f"is not a date in the order {self.date_order}; see the option `date_order`")
            order = self.date_order or ("dmy" if match[2] == "." and "dmy" in readings else None)
            days = {day for name, day in readings.items() if order in (None, name)}
        elif match := _WITH_NAMED_MONTH.fullmatch(text):
            named, year, clock = f"{match[1]} {match[2]}", _year(match[3]), match[4]
            for pattern in _NAMED_MONTH:
                with suppress(ValueError):
                    days = {datetime.strptime(f"{named} {year}", pattern).date()}
        if len(days) > 1:
            raise ValueError("could be day or month first; set the option `date_order` to dmy or mdy")
        if not days:
            raise ValueError(_NOT_A_DATE)
        return datetime.combine(days.pop(), _clock(clock) if clock else time())


def decimal_shown(texts: Iterable[str]) -> str | None:
    """The decimal mark, if some of these numbers allow only it and none only the other."""
    return _agreed(_number_readings(text, _NUMBERS) for text in texts)


def date_order_shown(texts: Iterable[str]) -> str | None:
    """The order, likewise. Any leap year serves to tell a day from a month."""
    matches = (_YEAR_LAST.fullmatch(_normal(text)) for text in texts)
    return _agreed(_date_readings(match, 2000) for match in matches if match)


def _agreed(readings: Iterable[Iterable[str]]) -> str | None:
    certain = {names[0] for names in map(list, readings) if len(names) == 1}
    return certain.pop() if len(certain) == 1 else None


def _normal(text: str) -> str:
    """Without outer spaces, and with plain ones for no-break spaces and full-width digits."""
    text = text.strip()
    if len(text) > _MAX_CHARACTERS:
        return ""
    if text.isascii():
        return text
    # Raised digits and fractions would otherwise join the digits before them.
    plain = (
        char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char) for char in text
    )
    return "".join(plain).replace("−", "-")


def _number_readings(text: str, marks: Iterable[str]) -> dict[str, Decimal]:
    text = _normal(text).lower()
    return {mark: Decimal(text.translate(_PLAIN[mark])) for mark in marks if _NUMBERS[mark].fullmatch(text)}


def _year(digits: str) -> int:
    """Two digits are read where spreadsheets and POSIX agree on the century."""
    year = int(digits)
    if len(digits) == 2 and 30 <= year < 69:
        raise ValueError(f"could be in 19{year} or 20{year}; write the year with four digits")
    return year if len(digits) == 4 else year + (2000 if year < 30 else 1900)


def _date_readings(match: re.Match[str], year: int) -> dict[str, date]:
    first, second = int(match[1]), int(match[3])
    orders = {"dmy": (year, second, first), "mdy": (year, first, second)}
    return {order: day for order, parts in orders.items() for day in _days(parts)}


def _days(parts: tuple[int, int, int]) -> set[date]:
    try:
        return {date(*parts)}
    except ValueError:
        return set()


def _clock(text: str) -> time:
    with suppress(ValueError):
        return time.fromisoformat(text)
    for pattern in _CLOCKS:
        with suppress(ValueError):
            return datetime.strptime(text, pattern).time()
    raise ValueError(_NOT_A_DATE)
