"""The inner loops of a network, as vector instructions. LLVM fits them to any processor.

Most inputs of a layer are zero, so each loop goes over the set bits of `nonzero_bits` alone. The
arrays are contiguous float32.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from elfer_env.core.compiled.intrinsics import intrinsic

#: Inputs that one word of bits covers.
SPAN = 64
_FLOAT, _I32, _I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)


def _vector_at(builder: Any, data: Any, offset: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(_FLOAT, lanes).as_pointer())


@intrinsic
def nonzero_bits(_: Any, values: Any, offset: Any) -> Any:
    """A bit for each of SPAN values."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(values)(context, builder, args[0]).data
        span = builder.load(_vector_at(builder, data, args[1], SPAN), align=4)
        flags = builder.fcmp_unordered("!=", span, ir.Constant(span.type, None))
        return builder.bitcast(flags, _I64)

    return types.int64(values, types.int64), generate


def _over_rows(lanes: int) -> Any:
    def loop(
        _: Any,
        rows: Any,
        start: Any,
        stride: Any,
        inputs: Any,
        first: Any,
        bits: Any,
        out: Any,
        at: Any,
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            matrix, values, own = (
                context.make_array(signature.args[i])(context, builder, args[i]).data
                for i in (0, 3, 6)
            )
            target = _vector_at(builder, own, args[7], lanes)
            vector = cgutils.alloca_once_value(builder, builder.load(target, align=4))

            def for_input(index: Any) -> None:
                value = builder.load(builder.gep(values, [builder.add(args[4], index)]))
                offset = builder.add(args[1], builder.mul(index, args[2]))
                row = _vector_at(builder, matrix, offset, lanes)
                added = _scaled(builder, builder.load(row, align=4), value)
                added = builder.fadd(builder.load(vector, align=4), added, flags=["contract"])
                builder.store(added, vector, align=4)

            _for_each_bit(builder, args[5], for_input)
            builder.store(builder.load(vector), target, align=4)

        whole = types.int64
        return types.void(rows, whole, whole, inputs, whole, whole, out, whole), generate

    loop.__name__ = f"sum_rows_{lanes}"
    return intrinsic(loop)


def _scaled(builder: Any, vector: Any, value: Any) -> Any:
    one = builder.insert_element(ir.Constant(vector.type, None), value, _I32(0))
    every = builder.shuffle_vector(
        one, one, ir.Constant(ir.VectorType(_I32, vector.type.count), None)
    )
    return builder.fmul(vector, every, flags=["contract"])


def _for_each_bit(builder: Any, bits: Any, body: Callable[[Any], None]) -> None:
    left = cgutils.alloca_once_value(builder, bits)
    test, step, end = (builder.append_basic_block(name) for name in ("test", "step", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    word = builder.load(left)
    builder.cbranch(builder.icmp_unsigned("!=", word, _I64(0)), step, end)
    builder.position_at_end(step)
    body(builder.cttz(word, ir.IntType(1)(1)))
    builder.store(builder.and_(word, builder.sub(word, _I64(1))), left)
    builder.branch(test)
    builder.position_at_end(end)


# Each takes (rows, start, stride, inputs, first, bits, out, at). For each bit `i`, with `x` for
# `inputs[first + i]` and `row` for that many values of `rows` from `start + i * stride`:
# `out[at:] += x * row`
sum_8, sum_32, sum_64 = map(_over_rows, (8, 32, 64))
