"""Blocks of vector registers for Numba kernels.

LLVM vectorises simple loops by itself, but does not keep a tile of a matrix product in registers. Here a
block is a tuple of float32 vectors whose length is known at compile time. Positions are index tuples into
arrays whose last axis is contiguous. Nothing is bounds-checked.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
ACCUMULATORS = 24 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 12
"""Three quarters of the vector registers; the rest hold operands."""

_INT, _LONG = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = ir.Constant(_VECTOR, None)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _block(count: int) -> Any:
    return types.UniTuple(_VectorType("vector"), count)


class _Code:
    """Emits the instructions of one intrinsic."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any) -> None:
        self.context, self.builder, self.types = context, builder, signature.args

    def pointer(self, array: Any, position: Any, row: Any = 0, lane: int = 0) -> Any:
        """`row` rows and `lane` items past a position. Both are the intrinsic's first two arguments."""
        b = self.builder
        view = self.context.make_array(self.types[0])(self.context, b, array)
        strides = cgutils.unpack_tuple(b, view.strides)[:-1]
        *outer, last = (
            self.context.cast(b, index, kind, types.int64)
            for index, kind in zip(cgutils.unpack_tuple(b, position), self.types[1], strict=True)
        )
        if outer:
            outer[-1] = b.add(outer[-1], _LONG(row) if isinstance(row, int) else row)
        start = b.bitcast(view.data, ir.IntType(8).as_pointer())
        for index, stride in zip(outer, strides, strict=True):
            start = b.gep(start, [b.mul(index, stride)])
        return b.gep(b.bitcast(start, view.data.type), [b.add(last, _LONG(lane))])

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def multiply_add(self, a: Any, b: Any, total: Any) -> Any:
        return self.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, a, b, total)

    def side_by_side(self, *blocks: Any) -> Iterable[tuple]:
        return zip(*(cgutils.unpack_tuple(self.builder, block) for block in blocks), strict=True)

    def splat(self, scalar: Any) -> Any:
        single = self.builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
        return self.shuffle(single, single, [0] * LANES)

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT, LANES)(list(lanes)))

    def mask(self, first: int, valid: Any) -> Any:
        lanes = ir.VectorType(_INT, LANES)(list(range(first, first + LANES)))
        return self.builder.icmp_signed("<", lanes, self.splat(self.builder.trunc(valid, _INT)))

    def read(self, pointer: Any, mask: Any = None) -> Any:
        """One vector. float64 in memory is rounded here, so that such a store needs no copy either."""
        kind = ir.VectorType(self.context.get_data_type(self.types[0].dtype), LANES)
        pointer = self.builder.bitcast(pointer, kind.as_pointer())
        if mask is None:
            vector = self.builder.load(pointer, align=4, typ=kind)
        else:
            name = f"llvm.masked.load.v{LANES}f{self.types[0].dtype.bitwidth}.p0"
            vector = self.call(name, kind, pointer, _INT(4), mask, kind(None))
        return vector if kind == _VECTOR else self.builder.fptrunc(vector, _VECTOR)

    def write(self, pointer: Any, vector: Any, mask: Any = None) -> None:
        pointer = self.builder.bitcast(pointer, _VECTOR.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=4)
        else:
            self.call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), vector, pointer, _INT(4), mask)

    def masked_if_short(self, valid: Any, wide: int, emit: Callable[[list], list]) -> list:
        """Branch between whole and masked access, since masks are slow on processors without AVX-512."""
        b = self.builder
        outcomes = []
        with b.if_else(b.icmp_signed(">=", valid, _LONG(wide * LANES))) as (whole, short):
            with whole:
                outcomes.append((emit([None] * wide), b.block))
            with short:
                outcomes.append((emit([self.mask(v * LANES, valid) for v in range(wide)]), b.block))
        merged = [b.phi(_VECTOR) for _ in outcomes[0][0]]
        for vectors, block in outcomes:
            for phi, vector in zip(merged, vectors, strict=True):
                phi.add_incoming(vector, block)
        return merged


def _emits(signature: Any, emit: Callable[..., list]) -> Any:
    """What `intrinsic` expects, from a function that takes and returns blocks as lists of vectors."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        vectors = emit(_Code(context, builder, signature), *arguments)
        return cgutils.pack_array(builder, vectors) if vectors else context.get_dummy_value()

    return signature, generate


@intrinsic(prefer_literal=True)
def fill(_: Any, number: Any, count: Any) -> Any:
    """A block of `count` vectors with this number in every lane."""
    size = count.literal_value
    return _emits(_block(size)(types.float32, count), lambda code, number, _: [code.splat(number)] * size)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, position: Any, high: Any, wide: Any, valid: Any) -> Any:
    """`wide` vectors from each of `high` rows. Only `valid` items of a row are read; the rest are 0."""
    rows, vectors = high.literal_value, wide.literal_value

    def emit(code: _Code, array: Any, position: Any, _high: Any, _wide: Any, valid: Any) -> list:
        def read(masks: list) -> list:
            places = [(r, v) for r in range(rows) for v in range(vectors)]
            return [code.read(code.pointer(array, position, r, v * LANES), masks[v]) for r, v in places]

        return code.masked_if_short(valid, vectors, read)

    return _emits(_block(rows * vectors)(array, position, high, wide, types.int64), emit)


@intrinsic(prefer_literal=True)
def store(_: Any, array: Any, position: Any, block: Any, high: Any, valid: Any) -> Any:
    """The reverse of `load`."""
    vectors = block.count // high.literal_value

    def emit(code: _Code, array: Any, position: Any, block: Any, _high: Any, valid: Any) -> list:
        def write(masks: list) -> list:
            for at, vector in enumerate(cgutils.unpack_tuple(code.builder, block)):
                r, v = divmod(at, vectors)
                code.write(code.pointer(array, position, r, v * LANES), vector, masks[v])
            return []

        return code.masked_if_short(valid, vectors, write)

    return _emits(types.void(array, position, block, high, types.int64), emit)


@intrinsic(prefer_literal=True)
def pick(_: Any, array: Any, start: Any, last: Any, count: Any) -> Any:
    """`count` whole numbers from `start` on, repeating the one at `last` rather than passing it."""

    def emit(code: _Code, array: Any, start: Any, last: Any, _count: Any) -> list:
        b = code.builder
        first = code.pointer(array, start)
        room = b.sub(last, b.extract_value(start, len(code.types[1]) - 1))
        steps = [code.call("llvm.smin.i64", _LONG, _LONG(r), room) for r in range(count.literal_value)]
        return [b.sext(b.load(b.gep(first, [step])), _LONG) for step in steps]

    return _emits(types.UniTuple(types.int64, count.literal_value)(array, start, types.int64, count), emit)


@intrinsic
def gather(_: Any, array: Any, position: Any, rows: Any, valid: Any) -> Any:
    """One vector from each of `rows`, which count from the position's row."""

    def emit(code: _Code, array: Any, position: Any, rows: Any, valid: Any) -> list:
        pointers = [code.pointer(array, position, row) for row in cgutils.unpack_tuple(code.builder, rows)]
        return code.masked_if_short(valid, 1, lambda masks: [code.read(p, masks[0]) for p in pointers])

    return _emits(_block(rows.count)(array, position, rows, types.int64), emit)


@intrinsic(prefer_literal=True)
def splats(_: Any, array: Any, position: Any, high: Any, wide: Any) -> Any:
    """`wide` items from each of `high` rows, each item filling a vector."""
    places = [(r, lane) for r in range(high.literal_value) for lane in range(wide.literal_value)]

    def emit(code: _Code, array: Any, position: Any, *_: Any) -> list:
        return [code.splat(code.builder.load(code.pointer(array, position, *place))) for place in places]

    return _emits(_block(len(places))(array, position, high, wide), emit)


@intrinsic
def add_outer(_: Any, block: Any, left: Any, right: Any) -> Any:
    """block[l, r] + left[l] * right[r], with the block in row-major order."""

    def emit(code: _Code, *blocks: Any) -> list:
        sums, left, right = (cgutils.unpack_tuple(code.builder, block) for block in blocks)
        terms = zip([(a, b) for a in left for b in right], sums, strict=True)
        return [code.multiply_add(a, b, total) for (a, b), total in terms]

    return _emits(block(block, left, right), emit)


@intrinsic
def add_product(_: Any, block: Any, left: Any, right: Any) -> Any:
    """block + left * right, lane by lane."""

    def emit(code: _Code, *blocks: Any) -> list:
        return [code.multiply_add(a, b, total) for total, a, b in code.side_by_side(*blocks)]

    return _emits(block(block, left, right), emit)


@intrinsic
def where_positive(_: Any, gate: Any, block: Any) -> Any:
    """The block, with 0 in the lanes where the gate is not positive."""

    def emit(code: _Code, *blocks: Any) -> list:
        b = code.builder
        return [b.select(b.fcmp_ordered(">", g, _ZERO), x, _ZERO) for g, x in code.side_by_side(*blocks)]

    return _emits(block(gate, block), emit)


@intrinsic
def totals(_: Any, block: Any) -> Any:
    """The sum of each vector's lanes, packed in order. Folding two vectors at a time halves the work."""

    def emit(code: _Code, block: Any) -> list:
        vectors = cgutils.unpack_tuple(code.builder, block)
        even, odd = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
        for _ in range(LANES.bit_length() - 1):
            pairs = zip(vectors[::2], [*vectors[1::2], _ZERO], strict=False)
            vectors = [code.builder.fadd(code.shuffle(*p, even), code.shuffle(*p, odd)) for p in pairs]
        return vectors

    return _emits(_block(-(-block.count // LANES))(block), emit)


@intrinsic(prefer_literal=True)
def add_items(_: Any, array: Any, position: Any, source: Any, start: Any, count: Any) -> Any:
    """Add `count` items of the vector `source`, from `start` on, to those at the position."""

    def emit(code: _Code, array: Any, position: Any, items: Any, start: Any, _count: Any) -> list:
        b, kind = code.builder, ir.VectorType(ir.FloatType(), count.literal_value)
        first = b.gep(code.context.make_array(source)(code.context, b, items).data, [start])
        target, extra = (b.bitcast(p, kind.as_pointer()) for p in (code.pointer(array, position), first))
        b.store(b.fadd(*(b.load(p, align=4, typ=kind) for p in (target, extra))), target, align=4)
        return []

    return _emits(types.void(array, position, source, types.int64, count), emit)


@intrinsic(prefer_literal=True)
def prefetch(_: Any, array: Any, position: Any, wide: Any) -> Any:
    """Start fetching `wide` vectors into the cache. The position may lie outside the array."""

    def emit(code: _Code, array: Any, position: Any, _wide: Any) -> list:
        for lane in range(0, wide.literal_value * LANES, 16):  # 16 floats to a cache line
            line = code.builder.bitcast(code.pointer(array, position, lane=lane), ir.IntType(8).as_pointer())
            code.call("llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(2), _INT(1))
        return []

    return _emits(types.void(array, position, wide), emit)
