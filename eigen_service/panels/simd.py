"""One row of a panel as a Numba value that lives in vector registers.

Numba's own loops keep running sums in memory. With this type the kernels keep them in registers, and
LLVM picks the instructions for whichever processor compiles them. Nothing is bounds-checked.

Numba's disk cache does not notice edits to this file: delete `__pycache__` after one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from eigen_service.panels.layout import WIDTH

Lowering = tuple[Any, Callable[..., Any]]
intrinsic: Callable[..., Any] = extending.intrinsic
"""Callers leave out the first parameter, which a type checker cannot know."""


class Row(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(name=f"Row({dtype})")


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.VectorType(manager.lookup(row.dtype).get_value_type(), WIDTH))


def _address(context: Any, builder: ir.IRBuilder, panel_type: types.Array, panel: Any, i: Any) -> Any:
    data = context.make_array(panel_type)(context, builder, panel).data
    rows = builder.bitcast(data, context.get_value_type(Row(panel_type.dtype)).as_pointer())
    return builder.gep(rows, [i])


@intrinsic
def zero(typing: Any, panel: Any) -> Lowering:
    """A row of zeros in the panel's precision."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return Row(panel.dtype)(panel), lower


@intrinsic
def load(typing: Any, panel: Any, i: Any) -> Lowering:
    """panel[i], for a C-contiguous panel."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, panel, *args), align=4)

    return Row(panel.dtype)(panel, types.intp), lower


@intrinsic
def store(typing: Any, panel: Any, i: Any, row: Any) -> Lowering:
    """panel[i] = row."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, panel, *args[:2]), align=4)

    return types.void(panel, types.intp, row), lower


@intrinsic
def prefetch(typing: Any, panel: Any, i: Any) -> Lowering:
    """Start moving panel[i] into the cache. An index past the end is harmless."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        start = builder.bitcast(_address(context, builder, panel, *args), cgutils.voidptr_t)
        int32 = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, WIDTH * panel.dtype.bitwidth // 8, 64):
            builder.call(hint, [builder.gep(start, [int32(line)]), int32(0), int32(3), int32(1)])

    return types.void(panel, types.intp), lower


@intrinsic
def widen(typing: Any, row: Any) -> Lowering:
    """The row in float64."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        wide = context.get_value_type(signature.return_type)
        return args[0] if row.dtype == types.float64 else builder.fpext(args[0], wide)

    return Row(types.float64)(row), lower


@intrinsic
def madd(typing: Any, factor: Any, row: Any, total: Any) -> Lowering:
    """factor * row + total, where the factor is a row or a number."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        a, b, c = args
        if not isinstance(factor, Row):
            first = builder.insert_element(b, a, cgutils.int32_t(0))
            a = builder.shuffle_vector(first, b, ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None))
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    return row(factor if isinstance(factor, Row) else row.dtype, row, row), lower
