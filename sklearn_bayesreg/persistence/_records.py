"""Records as a file holds them, before they are any class's objects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Saved:
    name: str
    fields: dict[str, Any]

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]


def map_records(change: Callable[[Saved], Any], value: Any) -> Any:
    """Return a value with each record within it changed, the innermost first."""
    if type(value) is Saved:
        return change(Saved(value.name, map_records(change, value.fields)))
    if type(value) is dict:
        return dict(map_records(change, list(value.items())))
    if type(value) in (list, tuple):
        return type(value)(map_records(change, item) for item in value)
    return value
