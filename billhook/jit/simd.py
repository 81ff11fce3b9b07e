"""Short vectors for kernels: a `Vector` value is a few floats, ints or truths in registers.

numba vectorises long plain loops by itself, but not the short ones over a node's cuts or a net's
units. These are LLVM's portable vectors, so any processor runs them with what it has. Arithmetic,
comparisons, `min` and `max` work lane by lane, and a plain number stands for itself in each lane.
Places in arrays are flat and unchecked, and every width is a constant.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from billhook.jit.numba_internals import INT, Emitter, Vector, emits, lanes_among

WIDTH = 16
"""The 32-bit lanes of the widest registers."""


def padded(n: int) -> int:
    """Round up to whole vectors."""
    return -(-n // WIDTH) * WIDTH


_operation: Any = intrinsic(prefer_literal=True)


@_operation
def spread(_: Any, number: Any, width: Any) -> Any:
    """Return `number` in each of `width` lanes."""
    element = types.float32 if isinstance(number, types.Float) else types.int32
    like = Vector(element, width.literal_value)
    return emits(like, (number, width), lambda e: e.lanes(0, like))


@_operation
def count_up(_: Any, width: Any) -> Any:
    """Return 0, 1, 2 and so on."""
    like = Vector(types.int32, width.literal_value)
    return emits(like, (width,), lambda e: like.llvm(list(range(like.width))))


@_operation
def load(_: Any, array: Any, place: Any, width: Any) -> Any:
    like = Vector(array.dtype, width.literal_value)
    return emits(
        like, (array, place, width), lambda e: e.ir.load(e.address(like), align=4, typ=like.llvm)
    )


@_operation
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def emit(e: Emitter) -> None:
        e.ir.store(e.values[2], e.address(lanes), align=4)

    return emits(types.void, (array, place, lanes), emit)


@_operation
def load_first(_: Any, array: Any, place: Any, n: Any) -> Any:
    """Return `WIDTH` lanes, of which only the first `n` are read. The rest are 0."""
    like = Vector(array.dtype, WIDTH)

    def emit(e: Emitter) -> Any:
        operands = (e.address(like), INT(4), e.first(2, like), like.llvm(None))
        return e.call("masked.load", like, like.llvm, *operands, tail=".p0")

    return emits(like, (array, place, n), emit)


@_operation
def gather(_: Any, array: Any, places: Any) -> Any:
    like = Vector(array.dtype, places.width)

    def emit(e: Emitter) -> Any:
        data, lanes = e.data(), like.llvm(None)
        for lane in map(INT, range(like.width)):
            place = e.ir.zext(e.ir.extract_element(e.values[1], lane), ir.IntType(64))
            lanes = e.ir.insert_element(lanes, e.ir.load(e.ir.gep(data, [place])), lane)
        return lanes

    return emits(like, (array, places), emit)


@_operation
def where(_: Any, truths: Any, a: Any, b: Any) -> Any:
    like = lanes_among(a, b, Vector(types.float32, truths.width))
    return emits(
        like, (truths, a, b), lambda e: e.ir.select(e.values[0], e.lanes(1, like), e.lanes(2, like))
    )


@_operation
def muladd(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, in one instruction where there is one."""
    like = lanes_among(a, b, c)

    def emit(e: Emitter) -> Any:
        return e.call("fmuladd", like, like.llvm, *(e.lanes(place, like) for place in range(3)))

    return emits(like, (a, b, c), emit)


@_operation
def root(_: Any, lanes: Any) -> Any:
    return emits(lanes, (lanes,), lambda e: e.call("sqrt", lanes, lanes.llvm, e.values[0]))


@_operation
def recast(_: Any, lanes: Any) -> Any:
    """Read floats' bits as ints, or ints' bits as floats."""
    like = Vector(types.int32 if lanes.is_float else types.float32, lanes.width)
    return emits(like, (lanes,), lambda e: e.ir.bitcast(e.values[0], like.llvm))


@_operation
def to_floats(_: Any, ints: Any) -> Any:
    like = Vector(types.float32, ints.width)
    return emits(like, (ints,), lambda e: e.ir.sitofp(e.values[0], like.llvm))


@_operation
def to_ints(_: Any, floats: Any) -> Any:
    like = Vector(types.int32, floats.width)
    return emits(like, (floats,), lambda e: e.ir.fptosi(e.values[0], like.llvm))


@_operation
def marks(_: Any, truths: Any) -> Any:
    """Return an integer whose bit `i` is lane `i`."""

    def emit(e: Emitter) -> Any:
        return e.ir.zext(e.ir.bitcast(e.values[0], ir.IntType(truths.width)), ir.IntType(64))

    return emits(types.int64, (truths,), emit)


@_operation
def total(_: Any, floats: Any) -> Any:
    return emits(floats.element, (floats,), lambda e: e.fold(e.ir.fadd))


@_operation
def least(_: Any, lanes: Any) -> Any:
    return emits(lanes.element, (lanes,), lambda e: e.fold(lambda *v: e.pick("<", lanes, *v)))


@_operation
def most(_: Any, lanes: Any) -> Any:
    return emits(lanes.element, (lanes,), lambda e: e.fold(lambda *v: e.pick(">", lanes, *v)))
