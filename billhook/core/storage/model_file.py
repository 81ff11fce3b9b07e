"""A model as bytes: a JSON tree of tagged objects, their arrays, and a checksum. No pickle.

    "BILLHOOK" | version, 4 bytes | header length, 4 bytes | header | arrays | SHA-256 of all before

Numbers are little-endian. In the header an object is {"tag": ..., KEY: VALUE, ...}, and an array is
{"array": TYPE, "shape": ...}. The arrays' bytes follow in the header's order. An array that is
also marked "sparse" has a bit for every four bytes, and then only the fours that are not zero. A
dict of bytes is {"names": ..., "packed": [SIZES, BYTES]}, with two arrays.
"""

import hashlib
import io
import json
import math
import os
import struct
import uuid
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from billhook.core.storage.migrations import MIGRATIONS, VERSION
from billhook.core.storage.tags import CLASSES, TAGS, check_that, stored_fields
from billhook.errors import BadModel, NewerModel

_MAGIC = b"BILLHOOK"
_PREFIX = struct.Struct("<8sII")
_SPARSE_BYTES = range(2**14, 2**20 + 1, 4)
"""Arrays of these sizes, as a small model's tables are, may be stored without their zeros."""
_Arrays = list[tuple[NDArray[Any], dict[str, Any]]]
_CHECKSUM_BYTES = 32
_ELEMENTS = {name: np.dtype(name) for name in ("|b1", "|u1", "<u4", "<i8", "<f4", "<f8", "|V16")}


def digest(model: object) -> str:
    return _parts(model)[1].hex()


def array_bytes(model: object) -> int:
    """Return the size of the model's arrays in memory."""
    arrays: _Arrays = []
    _describe(model, arrays)
    return sum(array.nbytes for array, _ in arrays)


def dump(model: object) -> bytes:
    parts, checksum = _parts(model)
    return b"".join([*parts, checksum])


def _parts(model: object) -> tuple[list[Any], bytes]:
    arrays: _Arrays = []
    tree = _describe(model, arrays)
    bodies: list[Any] = [piece for each in arrays for piece in _pieces(*each)]
    header = json.dumps(tree, separators=(",", ":")).encode()
    parts = [_PREFIX.pack(_MAGIC, VERSION, len(header)), header, *bodies]
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return parts, checksum.digest()


def _pieces(array: NDArray[Any], description: dict[str, Any]) -> list[NDArray[Any]]:
    """Return what to write for an array. If that is its sparse form, mark its description."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if len(data) not in _SPARSE_BYTES or np.count_nonzero(data.view(np.uint32)) > len(data) // 8:
        return [data]
    description["sparse"], is_set = True, data.view(np.uint32) != 0
    return [np.packbits(is_set), data.view(np.uint32).compress(is_set).view(np.uint8)]


def _describe(value: Any, arrays: _Arrays) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append((value, description := {"array": value.dtype.str, "shape": value.shape}))
        return description
    if tag := TAGS.get(type(value)):
        parts = stored_fields(tag)
        described = {key: _describe(getattr(value, name), arrays) for key, name, _ in parts}
        return {"tag": tag, **described}
    if isinstance(value, dict):
        names = sorted(value)
        pieces = list(map(value.__getitem__, names))
        packed = np.array([*map(len, pieces)], np.int64), np.frombuffer(b"".join(pieces), np.uint8)
        return {"names": names, "packed": _describe(list(packed), arrays)}
    if isinstance(value, list):
        return [_describe(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def parse[T](blob: bytes, root: type[T]) -> T:
    """Return the `root` object that `blob` holds in any format up to today's, after its `check`."""
    if len(blob) < _PREFIX.size + _CHECKSUM_BYTES or not blob.startswith(_MAGIC):
        raise BadModel("this is not a billhook model")
    body = memoryview(blob)[:-_CHECKSUM_BYTES]
    if hashlib.sha256(body).digest() != blob[-_CHECKSUM_BYTES:]:
        raise BadModel("the model is damaged or cut short: its checksum does not match")
    _, version, header_bytes = _PREFIX.unpack_from(body)
    if version > VERSION:
        raise NewerModel(f"the model has format {version}, newer than {VERSION}; upgrade billhook")
    arrays = io.BytesIO(blob)
    arrays.seek(_PREFIX.size)
    try:
        tree = _with_arrays(json.loads(arrays.read(header_bytes)), arrays)
        for older in range(version, VERSION):
            tree = MIGRATIONS[older](tree)
        model = _build(tree, root)
        model.check()
    except Exception as error:
        raise BadModel("the model's contents do not follow its format") from error
    return model


def _with_arrays(node: Any, arrays: io.BytesIO) -> Any:
    """Return the header's tree, with each array read in place of its description."""
    if isinstance(node, list):
        return [_with_arrays(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" not in node:
        return {key: _with_arrays(value, arrays) for key, value in node.items()}
    dtype = _ELEMENTS[node["array"]]
    n_bytes = dtype.itemsize * math.prod(node["shape"])
    data = _read_sparse(arrays, n_bytes) if node.get("sparse") else arrays.read(n_bytes)
    return np.frombuffer(data, dtype).reshape(node["shape"]).copy()


def _read_sparse(arrays: io.BytesIO, n_bytes: int) -> bytes:
    check_that(n_bytes in _SPARSE_BYTES)
    words = np.zeros(n_bytes // 4, np.uint32)
    marks = np.frombuffer(arrays.read((len(words) + 7) // 8), np.uint8)
    places = np.unpackbits(marks, count=len(words)).nonzero()[0]
    words[places] = np.frombuffer(arrays.read(4 * len(places)), np.uint32, len(places))
    return words.tobytes()


def _build(node: Any, annotation: Any) -> Any:
    """Turn a tree into objects, refusing any value that is not of its field's type."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is list and isinstance(node, list):
        return [_build(item, inner[0]) for item in node]
    if origin is dict:
        names, (sizes, data) = _build(node["names"], list[str]), node["packed"]
        return dict(zip(names, map(io.BytesIO(data).read, sizes.tolist()), strict=True))
    if isinstance(node, np.ndarray):
        # A kernel would read past the end of a narrower array.
        if origin is not list and node.dtype.type is _element(annotation):
            return node
    elif origin in (None, UnionType):
        if isinstance(node, dict) and issubclass(cls := CLASSES[node["tag"]], annotation):
            parts = stored_fields(node["tag"])
            return cls(**{name: _build(node[key], kind) for key, name, kind in parts})
        if isinstance(node, annotation) or (type(node) is int and isinstance(0.0, annotation)):
            return node
    raise TypeError(f"a {type(node).__name__} stands for {annotation}")


def _element(annotation: Any) -> Any:
    return _element(inner[-1]) if (inner := get_args(annotation)) else annotation


def save(model: object, path: Path) -> None:
    blob = dump(model)
    parse(blob, type(model))  # A model interrupted while learning must not replace a good file.
    draft = Path(f"{path}.{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            file.write(blob)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
