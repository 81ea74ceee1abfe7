"""Processor instructions that Numba has no name for. Only `cardset` uses them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

#: Cards in one word of a card set: two colours.
WORD = 40

# (first bit, bits). LLVM scrambles a vector of 40 flags, so a word goes as two of usual sizes.
_PARTS = ((0, 32), (32, 8))
_I1, _I8, _I64 = ir.IntType(1), ir.IntType(8), ir.IntType(64)


def _vector_at(builder: Any, array: Any, offset: Any, first: int, count: int) -> Any:
    address = builder.gep(array.data, [builder.add(offset, _I64(first))])
    return builder.bitcast(address, ir.VectorType(_I8, count).as_pointer())


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], _I1(0))

    return types.int64(types.int64), generate


@intrinsic
def spread_bits(_: Any, out: Any, offset: Any, word: Any) -> Any:
    """Write the low 40 bits of `word` as 40 bytes of the contiguous array `out`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        array = context.make_array(out)(context, builder, args[0])
        for first, count in _PARTS:
            bits = builder.trunc(builder.lshr(args[2], _I64(first)), ir.IntType(count))
            flags = builder.bitcast(bits, ir.VectorType(_I1, count))
            target = _vector_at(builder, array, args[1], first, count)
            builder.store(builder.zext(flags, ir.VectorType(_I8, count)), target, align=1)

    return types.void(out, types.int64, types.int64), generate


@intrinsic
def gather_bits(_: Any, source: Any, offset: Any) -> Any:
    """Read 40 bytes of the contiguous array `source` as the low 40 bits of a word."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array, word = context.make_array(source)(context, builder, args[0]), _I64(0)
        for first, count in _PARTS:
            values = builder.load(_vector_at(builder, array, args[1], first, count), align=1)
            flags = builder.icmp_unsigned("!=", values, ir.Constant(values.type, None))
            bits = builder.zext(builder.bitcast(flags, ir.IntType(count)), _I64)
            word = builder.or_(word, builder.shl(bits, _I64(first)))
        return word

    return types.int64(source, types.int64), generate
