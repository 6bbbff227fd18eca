"""Python values to JSON and back. Each array becomes a member of its own, however often used."""

import math
from typing import Any

import numpy as np

from .._input.columns import object_array
from .._typing import Array
from ._archive import ARRAY_KINDS, Archive
from ._kinds import KINDS, UnstorableError, is_mostly_zero, tag_of
from ._records import Saved
from ._schema import RECORD_NAMES, RECORDS

_ALWAYS_PLAIN = {str, bool, type(None)}


class Writer:
    def __init__(self) -> None:
        self.members: dict[str, Any] = {}
        # Holding each array keeps its id from being reused.
        self._seen: dict[int, tuple[Array, Any]] = {}

    def encode(self, value: Any) -> Any:
        cls = type(value)
        if (
            cls in _ALWAYS_PLAIN
            or (cls is int and value.bit_length() <= 64)
            or (cls is float and math.isfinite(value))
        ):
            return value
        if cls is list:
            return value if _ALWAYS_PLAIN.issuperset(map(type, value)) else self._each(value)
        if cls is np.ndarray:
            if id(value) not in self._seen:
                self._seen[id(value)] = value, self._add(value)
            return self._seen[id(value)][1]
        if name := RECORD_NAMES.get(cls):
            fields = RECORDS[name].fields(value)
            return {name: dict(zip(fields, self._each(fields.values()), strict=True))}
        tag = tag_of(value)
        return {tag: self._each(KINDS[tag].split(value))}

    def _each(self, values: Any) -> list[Any]:
        return list(map(self.encode, values))

    def _add(self, array: Array) -> Any:
        if is_mostly_zero(array):
            return {"masked": self._each(KINDS["masked"].split(array))}
        if array.dtype.kind in ARRAY_KINDS:
            name = f"{len(self.members)}.npy"
            self.members[name] = array
            return {"array": [name]}
        if array.dtype.kind not in "OT":  # T is NumPy 2's strings, which .npy would pickle
            raise UnstorableError(array.dtype)
        items = self.encode(array.ravel().tolist())
        name = f"{len(self.members)}.json"
        self.members[name] = items
        return {"objects": [name, *array.shape]}


class Reader:
    """Decodes values, but leaves records plain, so that they can be migrated."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._seen: dict[str, Array] = {}

    def decode(self, node: Any) -> Any:
        if type(node) is list:
            has_nodes = not {list, dict}.isdisjoint(map(type, node))
            return list(map(self.decode, node)) if has_nodes else node
        if type(node) is not dict:
            return node
        ((tag, content),) = node.items()
        if type(content) is dict:
            return Saved(tag, {field: self.decode(part) for field, part in content.items()})
        if tag in KINDS and type(content) is list:
            return KINDS[tag].join(*map(self.decode, content))
        if tag not in ("array", "objects"):
            raise ValueError(f"{tag[:50]!r} is not a record or a kind of value, or is malformed")
        name, *shape = content
        if name not in self._seen:
            self._seen[name] = (
                self._archive.array(name) if tag == "array" else self._objects(name, shape)
            )
        return self._seen[name]

    def _objects(self, name: str, shape: list[int]) -> Array:
        return object_array(self.decode(list(self._archive.json(name)))).reshape(shape)
