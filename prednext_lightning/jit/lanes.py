"""Sixteen floats as one value for Numba, with `+`, `-` and a whole number's `*`.

LLVM vectorises no loop that writes to dozens of places, since it cannot prove that they do not overlap.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
_intrinsic: Any = intrinsic  # Its callers leave out the first argument.


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), WIDTH))


def _address(context: Any, builder: Any, signature: Any, array: Any, at: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), context.get_value_type(Lanes(signature.args[0].dtype)).as_pointer())


@_intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """The floats from element `at` of a contiguous array on. No bounds are checked."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, *arguments), align=1)

    return Lanes(array.dtype)(array, types.intp), build


@_intrinsic
def store(typing: Any, array: Any, at: Any, values: Any) -> Any:
    """The reverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, *arguments[:2]), align=1)

    return types.void(array, types.intp, values), build


def _define(function: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind, (first, second) = context.get_value_type(right), arguments
            if not isinstance(left, Lanes):
                number = context.cast(builder, first, left, right.element)
                first = kind(None)
                for lane in range(WIDTH):
                    first = builder.insert_element(first, number, ir.IntType(32)(lane))
            return getattr(builder, instruction)(first, second)

        return right(left, right), build

    @overload(function, jit_options={"forceinline": True})
    def on_lanes(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if isinstance(right, Lanes) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
