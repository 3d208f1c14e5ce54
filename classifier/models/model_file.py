"""The container for every model: a JSON description and named arrays, mapped into memory.

    magic (8) | format version (4) | CRC-32 of the rest (4) | JSON length (8) | JSON | arrays

Numbers are little-endian and each array starts at a multiple of 64 bytes. There is no pickle.
A file that is damaged, foreign or from a later release raises DataError.
"""

import json
import math
import mmap
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from classifier import files
from classifier.errors import DataError, MissingInputError

Description = dict[str, Any]
Arrays = dict[str, np.ndarray]

MAGIC = b"HAMWISE\n"
VERSION = 1
_PREFIX = struct.Struct("<8sIIQ")
_CHECKED_FROM = 16
_ALIGNMENT = 64


def write(path: Path, description: Description, arrays: Arrays, mode: int = 0o644) -> None:
    files.replace(path, encode(description, arrays), mode)


def encode(description: Description, arrays: Arrays) -> list[bytes | memoryview]:
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    text = json.dumps({"description": description, "arrays": layout}, sort_keys=True).encode()
    chunks: list[bytes | memoryview] = [struct.pack("<Q", len(text)), text]
    for array in arrays.values():
        chunks.append(bytes(-(_CHECKED_FROM + sum(map(len, chunks))) % _ALIGNMENT))
        chunks.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return [MAGIC + struct.pack("<II", VERSION, checksum), *chunks]


def read(path: Path, copy: Path | None = None) -> tuple[Description, Arrays]:
    """Errors name `path`, even where a `copy` of it is read."""
    try:
        with (copy or path).open("rb") as file:
            prefix = file.read(_PREFIX.size)
            if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
                raise DataError(f"{path} is not a hamwise model", "make one with `hamwise train`")
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise MissingInputError(f"cannot read the model {path}: {error.strerror}") from error
    _, version, checksum, length = _PREFIX.unpack(prefix)
    if version > VERSION:
        raise DataError(f"{path} has format {version}, from a later release", "upgrade hamwise")
    try:
        if zlib.crc32(memoryview(data)[_CHECKED_FROM:]) != checksum:
            raise ValueError("wrong checksum")
        return _contents(data, length)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({error})", "restore it or train it again") from error


def _contents(data: mmap.mmap, length: int) -> tuple[Description, Arrays]:
    offset = _PREFIX.size + length
    contents = json.loads(data[_PREFIX.size : offset])
    arrays = {}
    for name, dtype, shape in contents["arrays"]:
        offset += -offset % _ALIGNMENT
        arrays[name] = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    return dict(contents["description"]), arrays
