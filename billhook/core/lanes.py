"""Short vectors for kernels: a `Lanes` value is a few floats, ints or truths in registers.

numba vectorises long plain loops by itself, but not the short ones over a node's cuts or a net's
units. These are LLVM's portable vectors, so any processor runs them with what it has. Arithmetic,
comparisons, `min` and `max` work lane by lane, and a plain number stands for itself in each lane.
Places in arrays are flat and unchecked, and every width is a constant.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
"""The 32-bit lanes of the widest registers."""


def padded(n: int) -> int:
    """Round up to whole vectors."""
    return -(-n // WIDTH) * WIDTH


_ELEMENTS = {types.float32: ir.FloatType(), types.int32: ir.IntType(32), types.bool_: ir.IntType(1)}
_INT = _ELEMENTS[types.int32]


class Lanes(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.element = types.int32 if isinstance(element, types.Integer) else element
        self.width, self.is_float = width, element == types.float32
        self.llvm = ir.VectorType(_ELEMENTS[self.element], width)
        super().__init__(f"Lanes({self.element}, {width})")


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


class _Emitter:
    """One call being compiled: its arguments, and ways to make vectors of them."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.ir, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def lanes(self, place: int, like: Lanes) -> Any:
        value, kind = self.values[place], self.kinds[place]
        if isinstance(kind, Lanes):
            return value
        value = self.context.cast(self.ir, value, kind, like.element)
        first = self.ir.insert_element(like.llvm(None), value, _INT(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(_INT, like.width)(None))

    def address(self, like: Lanes) -> Any:
        """The first two arguments are an array and a place in it."""
        array = self.context.make_array(self.kinds[0])(self.context, self.ir, self.values[0])
        place = self.context.cast(self.ir, self.values[1], self.kinds[1], types.intp)
        return self.ir.bitcast(self.ir.gep(array.data, [place]), like.llvm.as_pointer())

    def first(self, place: int, like: Lanes) -> Any:
        """Mark as many lanes as the argument at `place` says."""
        ints = Lanes(types.int32, like.width)
        return self.ir.icmp_signed("<", ints.llvm(list(range(like.width))), self.lanes(place, ints))

    def call(self, name: str, like: Lanes, result: Any, *values: Any, tail: str = "") -> Any:
        name = f"llvm.{name}.v{like.width}{'f32' if like.is_float else 'i32'}{tail}"
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.ir.call(get_or_insert_function(self.ir.module, kind, name), values)

    def compare(self, sign: str, like: Lanes, a: Any, b: Any) -> Any:
        floats = self.ir.fcmp_unordered if sign == "!=" else self.ir.fcmp_ordered
        return (floats if like.is_float else self.ir.icmp_signed)(sign, a, b)

    def pick(self, sign: str, like: Lanes, a: Any, b: Any) -> Any:
        """Keep `a` unless `b` beats it. So, as in Python, a NaN on the right is passed over."""
        return self.ir.select(self.compare(sign, like, b, a), b, a)

    def fold(self, join: Callable[[Any, Any], Any]) -> Any:
        """Join the first argument's halves until one lane is left, in the same order anywhere."""
        value, width = self.values[0], self.kinds[0].width
        while width := width // 2:
            halves = (ir.VectorType(_INT, width)([*range(at, at + width)]) for at in (0, width))
            value = join(*(self.ir.shuffle_vector(value, value, half) for half in halves))
        return self.ir.extract_element(value, _INT(0))


def _emits(result: Any, kinds: Any, emit: Callable[[_Emitter], Any]) -> Any:
    return result(*kinds), lambda *call: emit(_Emitter(*call))


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _define(function: Any, emit: Callable[..., Any], gives_truths: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        like = _lanes_among(a, b)
        return like and (Lanes(types.bool_, like.width) if gives_truths else like)

    def lower(*call: Any) -> Any:
        e = _Emitter(*call)
        like = _lanes_among(*e.kinds)
        return emit(e, like, e.lanes(0, like), e.lanes(1, like))

    type_callable(function)(lambda context: typer)
    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str, on_ints: str, on_floats: str = "") -> None:
    def emit(e: _Emitter, like: Lanes, a: Any, b: Any) -> Any:
        return getattr(e.ir, on_floats if like.is_float else on_ints)(a, b)

    for spelling in (f"__{name}__", f"__i{name}__"):
        _define(getattr(operator, spelling), emit)


_arithmetic("add", "add", "fadd")
_arithmetic("sub", "sub", "fsub")
_arithmetic("mul", "mul", "fmul")
_arithmetic("truediv", "", "fdiv")
_arithmetic("and", "and_")
_arithmetic("or", "or_")
_arithmetic("xor", "xor")
_arithmetic("lshift", "shl")
_arithmetic("rshift", "lshr")
_define(operator.lt, lambda e, *operands: e.compare("<", *operands), gives_truths=True)
_define(operator.gt, lambda e, *operands: e.compare(">", *operands), gives_truths=True)
_define(operator.eq, lambda e, *operands: e.compare("==", *operands), gives_truths=True)
_define(operator.ne, lambda e, *operands: e.compare("!=", *operands), gives_truths=True)
_define(min, lambda e, *operands: e.pick("<", *operands))
_define(max, lambda e, *operands: e.pick(">", *operands))

_operation: Any = intrinsic(prefer_literal=True)


@_operation
def spread(_: Any, number: Any, width: Any) -> Any:
    """Return `number` in each of `width` lanes."""
    element = types.float32 if isinstance(number, types.Float) else types.int32
    like = Lanes(element, width.literal_value)
    return _emits(like, (number, width), lambda e: e.lanes(0, like))


@_operation
def count_up(_: Any, width: Any) -> Any:
    """Return 0, 1, 2 and so on."""
    like = Lanes(types.int32, width.literal_value)
    return _emits(like, (width,), lambda e: like.llvm(list(range(like.width))))


@_operation
def load(_: Any, array: Any, place: Any, width: Any) -> Any:
    like = Lanes(array.dtype, width.literal_value)
    return _emits(
        like, (array, place, width), lambda e: e.ir.load(e.address(like), align=4, typ=like.llvm)
    )


@_operation
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def emit(e: _Emitter) -> None:
        e.ir.store(e.values[2], e.address(lanes), align=4)

    return _emits(types.void, (array, place, lanes), emit)


@_operation
def load_first(_: Any, array: Any, place: Any, n: Any) -> Any:
    """Return `WIDTH` lanes, of which only the first `n` are read. The rest are 0."""
    like = Lanes(array.dtype, WIDTH)

    def emit(e: _Emitter) -> Any:
        operands = (e.address(like), _INT(4), e.first(2, like), like.llvm(None))
        return e.call("masked.load", like, like.llvm, *operands, tail=".p0")

    return _emits(like, (array, place, n), emit)


@_operation
def store_first(_: Any, array: Any, place: Any, n: Any, lanes: Any) -> Any:
    def emit(e: _Emitter) -> None:
        operands = (e.values[3], e.address(lanes), _INT(4), e.first(2, lanes))
        e.call("masked.store", lanes, ir.VoidType(), *operands, tail=".p0")

    return _emits(types.void, (array, place, n, lanes), emit)


@_operation
def gather(_: Any, array: Any, places: Any) -> Any:
    like = Lanes(array.dtype, places.width)

    def emit(e: _Emitter) -> Any:
        data = e.context.make_array(array)(e.context, e.ir, e.values[0]).data
        lanes = like.llvm(None)
        for lane in map(_INT, range(like.width)):
            place = e.ir.zext(e.ir.extract_element(e.values[1], lane), ir.IntType(64))
            lanes = e.ir.insert_element(lanes, e.ir.load(e.ir.gep(data, [place])), lane)
        return lanes

    return _emits(like, (array, places), emit)


@_operation
def where(_: Any, truths: Any, a: Any, b: Any) -> Any:
    like = _lanes_among(a, b, Lanes(types.float32, truths.width))
    return _emits(
        like, (truths, a, b), lambda e: e.ir.select(e.values[0], e.lanes(1, like), e.lanes(2, like))
    )


@_operation
def muladd(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, in one instruction where there is one."""
    like = _lanes_among(a, b, c)

    def emit(e: _Emitter) -> Any:
        return e.call("fmuladd", like, like.llvm, *(e.lanes(place, like) for place in range(3)))

    return _emits(like, (a, b, c), emit)


@_operation
def root(_: Any, lanes: Any) -> Any:
    return _emits(lanes, (lanes,), lambda e: e.call("sqrt", lanes, lanes.llvm, e.values[0]))


@_operation
def recast(_: Any, lanes: Any) -> Any:
    """Read floats' bits as ints, or ints' bits as floats."""
    like = Lanes(types.int32 if lanes.is_float else types.float32, lanes.width)
    return _emits(like, (lanes,), lambda e: e.ir.bitcast(e.values[0], like.llvm))


@_operation
def to_floats(_: Any, ints: Any) -> Any:
    like = Lanes(types.float32, ints.width)
    return _emits(like, (ints,), lambda e: e.ir.sitofp(e.values[0], like.llvm))


@_operation
def to_ints(_: Any, floats: Any) -> Any:
    like = Lanes(types.int32, floats.width)
    return _emits(like, (floats,), lambda e: e.ir.fptosi(e.values[0], like.llvm))


@_operation
def marks(_: Any, truths: Any) -> Any:
    """Return an integer whose bit `i` is lane `i`."""

    def emit(e: _Emitter) -> Any:
        return e.ir.zext(e.ir.bitcast(e.values[0], ir.IntType(truths.width)), ir.IntType(64))

    return _emits(types.int64, (truths,), emit)


@_operation
def total(_: Any, floats: Any) -> Any:
    return _emits(floats.element, (floats,), lambda e: e.fold(e.ir.fadd))


@_operation
def least(_: Any, lanes: Any) -> Any:
    return _emits(lanes.element, (lanes,), lambda e: e.fold(lambda *v: e.pick("<", lanes, *v)))


@_operation
def most(_: Any, lanes: Any) -> Any:
    return _emits(lanes.element, (lanes,), lambda e: e.fold(lambda *v: e.pick(">", lanes, *v)))
