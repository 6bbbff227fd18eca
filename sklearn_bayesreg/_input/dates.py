"""Dates that a file holds as text."""

import datetime as dt
import re
from collections.abc import Iterable
from typing import Any

_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?\s*(?P<half>[ap]m)?"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?", re.ASCII)
#: The first leaves open which number is the day. A short year needs slashes: 1.2.10 is a version.
_DAYS = (
    r"(?P<first>\d\d?)[-./](?P<next>\d\d?)[-./](?P<year>\d{4}|(?<=/)\d\d)",
    r"(?P<year>\d{4})[./](?P<month>\d\d?)[./](?P<day>\d\d?)",
    rf"(?P<day>\d\d?)[- ]?{_NAME}[-, ]*(?P<year>\d{{4}}|(?<=-)\d\d)",
    rf"{_NAME}[- ](?:(?P<day>\d\d?),? )?(?P<year>\d{{4}})",
    r"(?P<year>\d{4})-(?P<month>\d\d)",
)
_FORMS = [
    re.compile(form, re.ASCII | re.IGNORECASE)
    for form in (*(rf"{day}(?:,?[T ]\s*{_CLOCK})?" for day in _DAYS), _CLOCK)
]
#: A month starts on its first day, and a time of day lies on the day that numbers count from.
_UNSAID = {"year": "1970", "month": "1", "day": "1", "hour": "0", "minute": "0", "second": "0"}


def is_open(text: Any) -> bool:
    """Return whether this is a date whose day and month could be in either order."""
    return isinstance(text, str) and _FORMS[0].fullmatch(text.strip()) is not None


def is_day_first(keys: Iterable[Any]) -> bool | None:
    """The day is the number that passes 12, or else that never changes; None if neither tells."""
    found = [_FORMS[0].fullmatch(key.strip()) for key in keys if isinstance(key, str)]
    first, second = ({int(own[part]) for own in found if own} for part in ("first", "next"))
    late = sum(value > 12 for value in first), sum(value > 12 for value in second)
    if late[0] != late[1]:
        return late[0] > late[1]
    return len(first) == 1 if (len(first) == 1) != (len(second) == 1) else None


def read_date(text: str, day_first: bool | None) -> dt.datetime | None:
    """Return the moment that the text spells, in UTC if it has a zone."""
    text = text.strip()
    try:
        if _ISO.fullmatch(text):
            date = dt.datetime.fromisoformat(text)
            return date.astimezone(dt.UTC).replace(tzinfo=None) if date.tzinfo else date
        found = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
        return found and _from_parts(found.groupdict(), day_first)
    except ValueError:
        return None


def _from_parts(parts: dict[str, Any], day_first: bool | None) -> dt.datetime | None:
    parts = _UNSAID | {name: part for name, part in parts.items() if part}
    if "first" in parts:
        if day_first is None:
            return None
        parts["day"], parts["month"] = (parts["first"], parts["next"])[:: 1 if day_first else -1]
    if parts["month"].isalpha():
        parts["month"] = 1 + _MONTHS.index(parts["month"].lower())
    year, month, day, hour, minute, second = (int(parts[name]) for name in _UNSAID)
    if len(parts["year"]) == 2:  # as in strptime
        year += 2000 if year < 69 else 1900
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    return dt.datetime(year, month, day, hour, minute, second)
