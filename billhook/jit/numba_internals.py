"""All that billhook uses of numba beyond its documented interface.

That is its cache's stamp, some options, two bit counts, and the code generator, which is taught
the vectors of `simd`. Each is checked on import, and pyproject.toml bounds numba's version.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import event
from numba.extending import lower_builtin, models, register_model, type_callable

from billhook.private import require

_require = partial(require, "numba")

KERNEL_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True}
STEP_OPTIONS: dict[str, Any] = KERNEL_OPTIONS | {
    "no_cpython_wrapper": True,
    "_nrt": False,  # No reference counting.
    "forceinline": True,  # Or a cached kernel could call another copy, which rounds differently.
}
for _option in STEP_OPTIONS:
    _require(f"numba.core.options:DefaultOptions.{_option}")

leading_zeros: Any = _require("numba.cpython.unsafe.numbers:leading_zeros")
trailing_zeros: Any = _require("numba.cpython.unsafe.numbers:trailing_zeros")
get_or_insert_function = _require("numba.core.cgutils:get_or_insert_function")
_require("numba.core.base:BaseContext.make_array")
_require("numba.core.base:BaseContext.cast")
_require("numba.core.dispatcher:Dispatcher.enable_caching", "_cache")
_require("numba.core.caching:Cache.__init__", "_cache_file")
_require("numba.core.caching:IndexDataCacheFile._load_index", "_source_stamp")


def stamp_cache(dispatcher: Any, stamp: str) -> None:
    """Have numba use a kernel's cache only if it was written under the same stamp."""
    dispatcher._cache._cache_file._source_stamp = stamp


def on_compile(listen: Callable[[Any], None]) -> None:
    """Call `listen` with each function that numba compiles, rather than loads from its cache."""

    class Listener(event.Listener):
        def on_start(self, happening: Any) -> None:
            listen(happening.data["dispatcher"])

        def on_end(self, happening: Any) -> None:
            pass

    event.register("numba:compile", Listener())


_ELEMENTS = {types.float32: ir.FloatType(), types.int32: ir.IntType(32), types.bool_: ir.IntType(1)}
INT = _ELEMENTS[types.int32]


class Vector(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.element = types.int32 if isinstance(element, types.Integer) else element
        self.width, self.is_float = width, element == types.float32
        self.llvm = ir.VectorType(_ELEMENTS[self.element], width)
        super().__init__(f"Vector({self.element}, {width})")


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


class Emitter:
    """One call being compiled: its arguments, and ways to make vectors of them."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.ir, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def lanes(self, place: int, like: Vector) -> Any:
        value, kind = self.values[place], self.kinds[place]
        if isinstance(kind, Vector):
            return value
        value = self.context.cast(self.ir, value, kind, like.element)
        first = self.ir.insert_element(like.llvm(None), value, INT(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(INT, like.width)(None))

    def data(self) -> Any:
        """Return where the first argument, an array, starts in memory."""
        return self.context.make_array(self.kinds[0])(self.context, self.ir, self.values[0]).data

    def address(self, like: Vector) -> Any:
        """The first two arguments are an array and a place in it."""
        place = self.context.cast(self.ir, self.values[1], self.kinds[1], types.intp)
        return self.ir.bitcast(self.ir.gep(self.data(), [place]), like.llvm.as_pointer())

    def first(self, place: int, like: Vector) -> Any:
        """Mark as many lanes as the argument at `place` says."""
        ints = Vector(types.int32, like.width)
        return self.ir.icmp_signed("<", ints.llvm(list(range(like.width))), self.lanes(place, ints))

    def call(self, name: str, like: Vector, result: Any, *values: Any, tail: str = "") -> Any:
        name = f"llvm.{name}.v{like.width}{'f32' if like.is_float else 'i32'}{tail}"
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.ir.call(get_or_insert_function(self.ir.module, kind, name), values)

    def compare(self, sign: str, like: Vector, a: Any, b: Any) -> Any:
        floats = self.ir.fcmp_unordered if sign == "!=" else self.ir.fcmp_ordered
        return (floats if like.is_float else self.ir.icmp_signed)(sign, a, b)

    def pick(self, sign: str, like: Vector, a: Any, b: Any) -> Any:
        """Keep `a` unless `b` beats it. So, as in Python, a NaN on the right is passed over."""
        return self.ir.select(self.compare(sign, like, b, a), b, a)

    def fold(self, join: Callable[[Any, Any], Any]) -> Any:
        """Join the first argument's halves until one lane is left, in the same order anywhere."""
        value, width = self.values[0], self.kinds[0].width
        while width := width // 2:
            halves = (ir.VectorType(INT, width)([*range(at, at + width)]) for at in (0, width))
            value = join(*(self.ir.shuffle_vector(value, value, half) for half in halves))
        return self.ir.extract_element(value, INT(0))


def emits(result: Any, kinds: Any, emit: Callable[[Emitter], Any]) -> Any:
    return result(*kinds), lambda *call: emit(Emitter(*call))


def lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _define(function: Any, emit: Callable[..., Any], gives_truths: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        like = lanes_among(a, b)
        return like and (Vector(types.bool_, like.width) if gives_truths else like)

    def lower(*call: Any) -> Any:
        e = Emitter(*call)
        like = lanes_among(*e.kinds)
        return emit(e, like, e.lanes(0, like), e.lanes(1, like))

    type_callable(function)(lambda context: typer)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str, on_ints: str, on_floats: str = "") -> None:
    def emit(e: Emitter, like: Vector, a: Any, b: Any) -> Any:
        return getattr(e.ir, on_floats if like.is_float else on_ints)(a, b)

    for spelling in (f"__{name}__", f"__i{name}__"):
        _define(getattr(operator, spelling), emit)


_arithmetic("add", "add", "fadd")
_arithmetic("sub", "sub", "fsub")
_arithmetic("mul", "mul", "fmul")
_arithmetic("truediv", "", "fdiv")
_arithmetic("and", "and_")
_arithmetic("or", "or_")
_arithmetic("lshift", "shl")
_define(operator.lt, lambda e, *operands: e.compare("<", *operands), gives_truths=True)
_define(operator.gt, lambda e, *operands: e.compare(">", *operands), gives_truths=True)
_define(operator.eq, lambda e, *operands: e.compare("==", *operands), gives_truths=True)
_define(operator.ne, lambda e, *operands: e.compare("!=", *operands), gives_truths=True)
_define(min, lambda e, *operands: e.pick("<", *operands))
_define(max, lambda e, *operands: e.pick(">", *operands))
