"""The container: an uncompressed zip of JSON and .npy members."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any, BinaryIO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from numpy.lib import format as npy

from .._typing import Array

#: Booleans, integers, floats, dates, durations, strings and bytes.
ARRAY_KINDS = "biufMmUS"


def write_archive(file: BinaryIO, members: Mapping[str, Any]) -> None:
    """Write arrays under names that end in .npy, and JSON values under the others."""
    with ZipFile(file, "w") as archive:
        for name, content in members.items():
            # ZipInfo's fixed date makes equal models equal files.
            with archive.open(ZipInfo(name), "w", force_zip64=True) as member:
                if name.endswith(".npy"):
                    npy.write_array(member, content, version=(1, 0), allow_pickle=False)
                else:
                    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
                    member.write(text.encode("utf-8", "surrogatepass"))


class Archive:
    """Reads members against their checksums, and never more bytes than the file has."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = ZipFile(file)
        self._unread = file.seek(0, os.SEEK_END)

    def json(self, name: str) -> Any:
        return json.loads(self._zip.read(self._claim(name)))

    def array(self, name: str) -> Array:
        info = self._claim(name)
        with self._zip.open(info) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of NumPy's format")
            shape, _, dtype = npy.read_array_header_1_0(member)
            if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
                raise ValueError(f"{name} has the dtype {dtype}, which is not allowed")
            if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
                raise ValueError(f"{name} does not hold the {shape} values that it declares")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    def _claim(self, name: str) -> ZipInfo:
        info = self._zip.getinfo(name)
        if info.compress_type != ZIP_STORED:
            raise ValueError(f"{name} is compressed, which save never does")
        self._unread -= max(info.file_size, info.compress_size)
        if self._unread < 0:
            raise ValueError(f"{name} declares more bytes than the file has")
        return info
