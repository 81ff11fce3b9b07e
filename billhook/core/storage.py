"""A model as bytes: a JSON tree of its dataclasses, their arrays, and a checksum. No pickle.

    "BILLHOOK" | version, 4 bytes | header length, 4 bytes | header | arrays | SHA-256 of all before

Numbers are little-endian. The header gives each object's class and fields, and each array's type
and shape; the arrays follow in the header's order. Changing a stored class changes the format.
"""

import hashlib
import io
import json
import math
import os
import struct
import uuid
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from billhook.core.audit import audit
from billhook.core.grow import NODE
from billhook.core.model import Model
from billhook.errors import BadModel, NewerModel

VERSION = 1
_MAGIC = b"BILLHOOK"
_PREFIX = struct.Struct("<8sII")
_CHECKSUM_BYTES = 32
_DTYPES = {name: np.dtype(name) for name in ("|b1", "|u1", "<u4", "<i8", "<f4", "<f8")}
_DTYPES[NODE.str] = NODE


def _reachable(kind: Any) -> dict[str, Any]:
    """Return the dataclasses that a value of this type can hold. No others are ever built."""
    stored = {kind.__name__: kind} if isinstance(kind, type) and is_dataclass(kind) else {}
    for inner in get_type_hints(kind).values() if stored else get_args(kind):
        stored |= _reachable(inner)
    return stored


_CLASSES = _reachable(Model)


def _element(kind: Any) -> Any:
    """Return the numpy type in the annotation of an array, or of a list of arrays."""
    return _element(inner[-1]) if (inner := get_args(kind)) else kind


def _describe(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        return {"array": value.dtype.str, "shape": value.shape}
    if is_dataclass(value):
        parts = {part.name: _describe(getattr(value, part.name), arrays) for part in fields(value)}
        return {"class": type(value).__name__, "fields": parts}
    if isinstance(value, list):
        return [_describe(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _parts(model: Model) -> tuple[list[Any], bytes]:
    arrays: list[Any] = []
    header = json.dumps(_describe(model.canonical(), arrays), separators=(",", ":")).encode()
    parts = [_PREFIX.pack(_MAGIC, VERSION, len(header)), header, *arrays]
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return parts, checksum.digest()


def digest(model: Model) -> str:
    return _parts(model)[1].hex()


def dump(model: Model) -> bytes:
    parts, checksum = _parts(model)
    return b"".join([*parts, checksum])


def parse(blob: bytes) -> Model:
    if len(blob) < _PREFIX.size + _CHECKSUM_BYTES or not blob.startswith(_MAGIC):
        raise BadModel("this is not a billhook model")
    body = memoryview(blob)[:-_CHECKSUM_BYTES]
    if hashlib.sha256(body).digest() != blob[-_CHECKSUM_BYTES:]:
        raise BadModel("the model is damaged or cut short: its checksum does not match")
    _, version, header_bytes = _PREFIX.unpack_from(body)
    if version > VERSION:
        raise NewerModel(f"the model has format {version}, newer than {VERSION}; upgrade billhook")
    offset = _PREFIX.size + header_bytes
    try:
        arrays = io.BytesIO(blob)
        arrays.seek(offset)
        model = _build(json.loads(blob[_PREFIX.size : offset]), Model, arrays)
        audit(model)
    except Exception as error:
        raise BadModel("the model's contents do not follow its format") from error
    return model


def _build(node: Any, kind: Any, arrays: io.BytesIO) -> Any:
    if isinstance(node, list):
        return [_build(item, kind, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "class" in node:
        stored = _CLASSES[node["class"]]
        kinds = stored.__annotations__
        return stored(**{k: _build(v, kinds[k], arrays) for k, v in node["fields"].items()})
    dtype = _DTYPES[node["array"]]
    if dtype.type is not _element(kind):  # A kernel would read past a narrower one.
        raise TypeError(f"an array of {dtype} stands for {kind}")
    data = arrays.read(dtype.itemsize * math.prod(node["shape"]))
    return np.frombuffer(data, dtype).reshape(node["shape"]).copy()


def save(model: Model, path: Path) -> None:
    blob = dump(model)
    parse(blob)  # A model interrupted while learning must not replace a good file.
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
