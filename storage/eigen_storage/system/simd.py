"""Blocks of vector registers for Numba kernels.

LLVM vectorises simple loops by itself, but keeps running sums and the tiles of a matrix product in memory.
Here a *block* is a tuple of vectors, in float32 or float64, whose length is known at compile time. Loads keep
an array's precision, and arithmetic takes that of the sum it adds to.

A *position* is an index tuple into an array whose last axis is contiguous. In a C-contiguous array it may
also be (i,) for its i-th item, or i for its i-th row of `ROW` items. Nothing is bounds-checked.

Numba's disk cache does not notice edits to this file: delete the kernels' `__pycache__` after one.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
ACCUMULATORS = 24 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 12
"""Three quarters of the vector registers; the rest hold operands."""
ROW = 16
"""The items that a block holds unless told otherwise: in float32, one cache line."""
ROW_VECTORS = ROW // LANES

_INT, _LONG = ir.IntType(32), ir.IntType(64)
intrinsic: Callable[..., Any] = extending.intrinsic(prefer_literal=True)
"""Callers leave out the first parameter, which a type checker cannot know."""


class _VectorType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        item = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, LANES))


def _block(dtype: types.Type, count: int) -> Any:
    return types.UniTuple(_VectorType(dtype), count)


def _known(number: Any) -> int:
    """A literal argument, or the default in its place."""
    return number if isinstance(number, int) else number.literal_value


class _Code:
    """Emits the instructions of one intrinsic. An array and a position are its first arguments."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any) -> None:
        self.context, self.builder, self.types = context, builder, signature.args

    def pointer(self, array: Any, position: Any, row: Any = 0, lane: int = 0) -> Any:
        """`row` rows and `lane` items past a position."""
        b, kind = self.builder, self.types[1]
        view = self.context.make_array(self.types[0])(self.context, b, array)
        if isinstance(kind, types.Integer):
            first = b.mul(self.context.cast(b, position, kind, types.int64), _LONG(ROW))
            return b.gep(b.gep(view.data, [first]), [_LONG(row * ROW + lane)])
        *outer, last = (self.context.cast(b, *each, types.int64) for each in zip(position, kind, strict=True))
        if outer:
            outer[-1] = b.add(outer[-1], _LONG(row) if isinstance(row, int) else row)
        start = b.bitcast(view.data, cgutils.voidptr_t)
        for index, stride in zip(outer, cgutils.unpack_tuple(b, view.strides), strict=False):
            start = b.gep(start, [b.mul(index, stride)])
        return b.gep(b.bitcast(start, view.data.type), [b.add(last, _LONG(lane))])

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def convert(self, vector: Any, kind: Any) -> Any:
        if vector.type == kind:
            return vector
        return (self.builder.fpext if kind.element == ir.DoubleType() else self.builder.fptrunc)(vector, kind)

    def multiply_add(self, left: Sequence, right: Sequence, sums: Sequence) -> list:
        kind = sums[0].type
        return [
            self.call(f"llvm.fmuladd.{_suffix(kind)}", kind, self.convert(a, kind), self.convert(b, kind), c)
            for a, b, c in zip(left, right, sums, strict=True)
        ]

    def add_outer(self, left: Sequence, right: Sequence, sums: Sequence) -> list:
        return self.multiply_add([a for a in left for _ in right], [*right] * len(left), sums)

    def splat(self, scalar: Any) -> Any:
        single = self.builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
        return self.shuffle(single, single, [0] * LANES)

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT, LANES)(list(lanes)))

    def mask(self, first: int, valid: Any) -> Any:
        lanes = ir.VectorType(_INT, LANES)(list(range(first, first + LANES)))
        return self.builder.icmp_signed("<", lanes, self.splat(self.builder.trunc(valid, _INT)))

    def read(self, pointer: Any, mask: Any = None, lanes: int = LANES) -> Any:
        kind = ir.VectorType(self.context.get_data_type(self.types[0].dtype), lanes)
        pointer = self.builder.bitcast(pointer, kind.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4, typ=kind)
        return self.call(f"llvm.masked.load.{_suffix(kind)}.p0", kind, pointer, _INT(4), mask, kind(None))

    def write(self, pointer: Any, vector: Any, mask: Any = None) -> None:
        pointer = self.builder.bitcast(pointer, vector.type.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=4)
        else:
            name = f"llvm.masked.store.{_suffix(vector.type)}.p0"
            self.call(name, ir.VoidType(), vector, pointer, _INT(4), mask)

    def masked_if_short(self, valid: Any, wide: int, emit: Callable[[list], list]) -> list:
        """Branch between whole and masked access, since masks are slow on processors without AVX-512."""
        b, outcomes = self.builder, []
        if isinstance(valid, ir.Constant) and valid.constant >= wide * LANES:
            return emit([None] * wide)
        with b.if_else(b.icmp_signed(">=", valid, _LONG(wide * LANES))) as (whole, short):
            with whole:
                outcomes.append((emit([None] * wide), b.block))
            with short:
                outcomes.append((emit([self.mask(v * LANES, valid) for v in range(wide)]), b.block))
        merged = [b.phi(vector.type) for vector in outcomes[0][0]]
        for vectors, block in outcomes:
            for phi, vector in zip(merged, vectors, strict=True):
                phi.add_incoming(vector, block)
        return merged


def _suffix(kind: ir.VectorType) -> str:
    """How the names of LLVM's functions spell a type."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def _emits(signature: Any, emit: Callable[..., list | None]) -> Any:
    """What `intrinsic` expects, from a function that takes and returns tuples as lists."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        unpacked = (
            cgutils.unpack_tuple(builder, value) if isinstance(kind, types.BaseTuple) else value
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        vectors = emit(_Code(context, builder, signature), *unpacked)
        return cgutils.pack_array(builder, vectors) if vectors else context.get_dummy_value()

    # Numba tells variants apart by their argument types alone, so defaults must be among them as literals.
    kinds = [types.literal(kind) if isinstance(kind, int) else kind for kind in signature.args]
    return signature.replace(args=tuple(kinds)), generate


def _zeros(signature: Any) -> Any:
    block = signature.return_type
    return _emits(signature, lambda code, *_: [code.context.get_constant_null(block.dtype)] * len(block))


@intrinsic
def zeros(_: Any, like: Any, count: Any = ROW_VECTORS) -> Any:
    """`count` vectors in the precision of an array."""
    return _zeros(_block(like.dtype, _known(count))(like, count))


@intrinsic
def band(_: Any, like: Any) -> Any:
    """As many rows of zeros as fill eight registers of 256 bits or more, which keeps two multipliers busy."""
    return _zeros(_block(like.dtype, 8 * max(LANES, 8) * 32 // (LANES * like.dtype.bitwidth))(like))


@intrinsic
def repeat(_: Any, block: Any, times: Any) -> Any:
    """A tile with this block in each of its rows."""
    count = _known(times)
    return _emits(types.UniTuple(block.dtype, len(block) * count)(block, times), lambda _, b, _n: b * count)


@intrinsic
def transposed(_: Any, tile: Any, high: Any) -> Any:
    """A tile of `high` rows, column by column."""
    wide = len(tile) // _known(high)
    return _emits(tile(tile, high), lambda _, vectors, _n: [v for j in range(wide) for v in vectors[j::wide]])


@intrinsic
def rounded(_: Any, block: Any) -> Any:
    """A block in float32."""

    def emit(code: _Code, vectors: list) -> list:
        return [code.convert(vector, ir.VectorType(ir.FloatType(), LANES)) for vector in vectors]

    return _emits(_block(types.float32, len(block))(block), emit)


@intrinsic
def load(_: Any, array: Any, position: Any, wide: Any = ROW_VECTORS, valid: Any = ROW, high: Any = 1) -> Any:
    """`wide` vectors from each of `high` rows. Only `valid` items of a row are read; the rest are 0."""
    places = list(product(range(_known(high)), range(_known(wide))))

    def emit(code: _Code, array: Any, position: Any, _wide: Any, valid: Any, _high: Any) -> list:
        def read(masks: list) -> list:
            return [code.read(code.pointer(array, position, r, v * LANES), masks[v]) for r, v in places]

        return code.masked_if_short(valid, _known(wide), read)

    return _emits(_block(array.dtype, len(places))(array, position, wide, types.int64, high), emit)


@intrinsic
def store(_: Any, array: Any, position: Any, block: Any, valid: Any = ROW, high: Any = 1) -> Any:
    """The reverse of `load`."""
    wide = len(block) // _known(high)

    def emit(code: _Code, array: Any, position: Any, block: list, valid: Any, _high: Any) -> list:
        def write(masks: list) -> list:
            for at, vector in enumerate(block):
                r, v = divmod(at, wide)
                code.write(code.pointer(array, position, r, v * LANES), vector, masks[v])
            return []

        return code.masked_if_short(valid, wide, write)

    return _emits(types.void(array, position, _block(array.dtype, len(block)), types.int64, high), emit)


@intrinsic
def add_to(_: Any, array: Any, position: Any, block: Any) -> Any:
    """Add a block to the items that follow the position, in the array's precision."""

    def emit(code: _Code, array: Any, position: Any, block: list) -> None:
        for v, vector in enumerate(block):
            known = code.read(target := code.pointer(array, position, lane=v * LANES))
            code.write(target, code.builder.fadd(known, code.convert(vector, known.type)))

    return _emits(types.void(array, position, block), emit)


@intrinsic
def add_items(_: Any, array: Any, position: Any, source: Any, start: Any, count: Any) -> Any:
    """Add `count` items of the vector `source`, from `start` on, to those at the position."""

    def emit(code: _Code, array: Any, position: Any, items: Any, start: Any, _count: Any) -> None:
        b, target = code.builder, code.pointer(array, position)
        first = b.gep(code.context.make_array(source)(code.context, b, items).data, [start])
        code.write(target, b.fadd(*(code.read(each, lanes=_known(count)) for each in (target, first))))

    return _emits(types.void(array, position, source, types.int64, count), emit)


@intrinsic
def pick(_: Any, array: Any, start: Any, last: Any, count: Any) -> Any:
    """`count` whole numbers from `start` on, repeating the one at `last` rather than passing it."""
    size = _known(count)

    def emit(code: _Code, array: Any, start: list, last: Any, _count: Any) -> list:
        b, first = code.builder, code.pointer(array, start)
        steps = [code.call("llvm.smin.i64", _LONG, _LONG(r), b.sub(last, start[-1])) for r in range(size)]
        return [b.sext(b.load(b.gep(first, [step])), _LONG) for step in steps]

    return _emits(types.UniTuple(types.int64, size)(array, start, types.int64, count), emit)


@intrinsic
def look_up(_: Any, array: Any, places: Any) -> Any:
    """The whole numbers at these places of a vector."""

    def emit(code: _Code, array: Any, places: list) -> list:
        b, first = (
            code.builder,
            code.context.make_array(code.types[0])(code.context, code.builder, array).data,
        )
        return [b.sext(b.load(b.gep(first, [at])), _LONG) for at in places]

    return _emits(places(array, places), emit)


@intrinsic
def gather(_: Any, array: Any, position: Any, rows: Any, valid: Any) -> Any:
    """One vector from each of `rows`, which count from the position's row."""

    def emit(code: _Code, array: Any, position: Any, rows: list, valid: Any) -> list:
        pointers = [code.pointer(array, position, row) for row in rows]
        return code.masked_if_short(valid, 1, lambda masks: [code.read(p, masks[0]) for p in pointers])

    return _emits(_block(array.dtype, len(rows))(array, position, rows, types.int64), emit)


@intrinsic
def prefetch(_: Any, array: Any, position: Any, wide: Any = ROW_VECTORS, level: Any = 1) -> Any:
    """Start fetching `wide` vectors into this level of the cache. The position may lie outside the array."""

    def emit(code: _Code, array: Any, position: Any, *_: Any) -> None:
        for lane in range(0, _known(wide) * LANES, 512 // code.types[0].dtype.bitwidth):  # by cache lines
            line = code.builder.bitcast(code.pointer(array, position, lane=lane), cgutils.voidptr_t)
            code.call("llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(4 - _known(level)), _INT(1))

    return _emits(types.void(array, position, wide, level), emit)


@intrinsic
def madd(_: Any, factor: Any, block: Any, sums: Any) -> Any:
    """factor * block + sums, lane by lane. The factor is a block or a number."""
    number = isinstance(factor, types.Number)

    def emit(code: _Code, factor: Any, block: list, sums: list) -> list:
        return code.multiply_add([code.splat(factor)] * len(block) if number else factor, block, sums)

    return _emits(sums(sums.dtype.dtype if number else factor, block, sums), emit)


@intrinsic
def reciprocal(_: Any, numerator: Any, block: Any) -> Any:
    """numerator / block, lane by lane."""

    def emit(code: _Code, numerator: Any, block: list) -> list:
        return [code.builder.fdiv(code.splat(numerator), vector) for vector in block]

    return _emits(block(block.dtype.dtype, block), emit)


@intrinsic
def outer(_: Any, left: Any, right: Any, tile: Any) -> Any:
    """left[l] * right[r] + tile[l, r], with the tile in row-major order."""
    return _emits(tile(left, right, tile), _Code.add_outer)


@intrinsic
def outer_items(_: Any, array: Any, position: Any, step: Any, right: Any, tile: Any) -> Any:
    """`outer`, where left[l] is the item that lies l * step past the position, in every lane."""

    def emit(code: _Code, array: Any, position: Any, step: Any, right: list, tile: list) -> list:
        b, first = code.builder, code.pointer(array, position)
        items = (b.gep(first, [b.mul(step, _LONG(row))]) for row in range(len(tile) // len(right)))
        return code.add_outer([code.splat(b.load(item)) for item in items], right, tile)

    return _emits(tile(array, position, types.int64, right, tile), emit)


@intrinsic
def where_positive(_: Any, gate: Any, block: Any) -> Any:
    """The block, with 0 in the lanes where the gate is 0 or less."""

    def emit(code: _Code, gate: list, block: list) -> list:
        b, zero = code.builder, block[0].type(None)
        return [b.select(b.fcmp_ordered("<=", g, zero), zero, x) for g, x in zip(gate, block, strict=True)]

    return _emits(block(block, block), emit)


@intrinsic
def where_reaching(_: Any, factor: Any, numbers: Any, least: Any, block: Any) -> Any:
    """The block, with 0 in the lanes where factor * numbers, which wraps at 32 bits, is under `least`."""

    def emit(code: _Code, factor: Any, numbers: list, least: Any, block: list) -> list:
        b, zero = code.builder, block[0].type(None)
        reached = (b.icmp_signed(">=", b.mul(code.splat(factor), n), code.splat(least)) for n in numbers)
        return [b.select(flags, x, zero) for flags, x in zip(reached, block, strict=True)]

    return _emits(block(types.int32, numbers, types.int32, block), emit)


@intrinsic
def lanes_not(_: Any, vector: Any, relation: Any) -> Any:
    """The lanes of a block of one vector that are not in this relation to 0, such as "<", as bits."""

    def generate(_context: Any, b: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        x = b.extract_value(arguments[0], 0)
        flags = b.not_(b.fcmp_ordered(relation.literal_value, x, x.type(None)))
        return b.zext(b.bitcast(flags, ir.IntType(LANES)), _LONG)

    return types.uint64(vector, relation), generate


@intrinsic
def only_lanes(_: Any, bits: Any, vector: Any) -> Any:
    """A block of one vector, with 0 in the lanes whose bits are not set."""

    def emit(code: _Code, bits: Any, block: list) -> list:
        b = code.builder
        named = b.bitcast(b.trunc(bits, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        return [b.select(named, block[0], block[0].type(None))]

    return _emits(vector(types.uint32, vector), emit)


@intrinsic
def totals(_: Any, block: Any) -> Any:
    """The sum of each vector's lanes, packed in order. Folding two vectors at a time halves the work."""
    # Shuffles are quick within runs of four lanes, so those are summed first, while the vectors are many.
    runs = range(0, LANES, 4)
    folds = [
        ([r + i for r in runs for i in lanes], 2)
        for lanes in [(0, LANES, 1, LANES + 1), (0, 1, LANES, LANES + 1)]
    ]
    folds += [([2 * r + i for r in runs for i in range(4)], 4)] * (LANES.bit_length() - 3)

    def emit(code: _Code, vectors: list) -> list:
        for left, apart in folds:
            right = [lane + apart for lane in left]
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[0].type(None)], strict=False)
            vectors = [code.builder.fadd(code.shuffle(*p, left), code.shuffle(*p, right)) for p in pairs]
        return vectors

    return _emits(types.UniTuple(block.dtype, -(-len(block) // LANES))(block), emit)
