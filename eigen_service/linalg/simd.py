"""Rows of a panel as Numba values that live in vector registers.

Numba's own loops keep running sums in memory. With these types the kernels keep them in registers, and
LLVM picks the instructions for whichever processor compiles them. Nothing is bounds-checked.

Numba's disk cache does not notice edits to this file: delete `__pycache__` after one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from eigen_service.linalg.layout import WIDTH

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


def _height(panel_type: Any) -> int:
    """The rows that fill eight vector registers, which is what keeps two multipliers busy."""
    register_bits = 512 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 256
    return 8 * register_bits // (WIDTH * panel_type.dtype.bitwidth)


def _address(context: Any, builder: ir.IRBuilder, panel_type: types.Array, panel: Any, i: Any) -> Any:
    data = context.make_array(panel_type)(context, builder, panel).data
    rows = builder.bitcast(data, context.get_value_type(Row(panel_type.dtype)).as_pointer())
    return builder.gep(rows, [i])


def _madd(builder: ir.IRBuilder, factor: Any, row: Any, total: Any) -> Any:
    if factor.type != row.type:
        first = builder.insert_element(row, factor, cgutils.int32_t(0))
        factor = builder.shuffle_vector(first, row, ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None))
    return builder.fadd(builder.fmul(factor, row, flags=["contract"]), total, flags=["contract"])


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
        return _madd(builder, *args)

    return row(factor if isinstance(factor, Row) else row.dtype, row, row), lower


@intrinsic
def zeros(typing: Any, panel: Any) -> Lowering:
    """A *band* of zeros: a tuple of as many rows as suit this processor and the panel's precision."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return types.UniTuple(Row(panel.dtype), _height(panel))(panel), lower


@intrinsic
def outer(typing: Any, array: Any, first: Any, stride: Any, row: Any, band: Any) -> Lowering:
    """The band, with array.flat[first + r * stride] * row added to each of its rows r."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        place, rows = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]]), []
        for total in cgutils.unpack_tuple(builder, args[4]):
            rows.append(_madd(builder, builder.load(place), args[3], total))
            place = builder.gep(place, [args[2]])
        return cgutils.pack_array(builder, rows)

    return band(array, types.intp, types.intp, row, band), lower


@intrinsic
def add_band(typing: Any, panel: Any, i: Any, band: Any) -> Lowering:
    """panel[i : i + len(band)] += band, in the panel's precision."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        for r, row in enumerate(cgutils.unpack_tuple(builder, args[2])):
            place = builder.gep(_address(context, builder, panel, *args[:2]), [cgutils.int32_t(r)])
            known = builder.load(place, align=4)
            term = row if row.type == known.type else builder.fpext(row, known.type)
            builder.store(builder.fadd(known, term), place, align=4)

    return types.void(panel, types.intp, band), lower
