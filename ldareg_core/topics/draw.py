"""One draw from a discrete distribution, in vector instructions and without a branch.

Numba does not vectorise this by itself, so it is spelled in LLVM's portable vector operations.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_INT, _LONG = ir.IntType(32), ir.IntType(64)
_FLOATS, _PICKS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


def _draw(_: Any, counts: Any, eta: Any, factors: Any, sums: Any, uniform: Any) -> Any:
    """Index k with probability ∝ (counts[k] + eta) · factors[k]. The length is a multiple of `LANES`.

    Laid out in rows of `LANES`, the weights are summed down the columns into the scratch array `sums`.
    `uniform` then picks a column, and what is left of it a row.
    """

    def generate(context: Any, build: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        counts, factors, sums = (
            context.make_array(signature.args[n])(context, build, values[n]) for n in (0, 2, 3)
        )
        zeros, n_rows = _FLOATS([0.0] * LANES), build.udiv(counts.nitems, _LONG(LANES))

        def row(array: Any, index: ir.Value) -> ir.Value:
            vector = ir.VectorType(array.data.type.pointee, LANES)
            return build.gep(build.bitcast(array.data, vector.as_pointer()), [index])

        def everywhere(vector: ir.Value, lane: int) -> ir.Value:
            return build.shuffle_vector(vector, zeros, _PICKS([lane] * LANES))

        def shifted(vector: ir.Value, by: int) -> ir.Value:
            return build.shuffle_vector(vector, zeros, _PICKS([LANES] * by + list(range(LANES - by))))

        eta, uniform = (everywhere(build.insert_element(zeros, values[n], _INT(0)), 0) for n in (1, 4))
        running = cgutils.alloca_once_value(build, zeros)
        with cgutils.for_range(build, n_rows) as loop:
            smoothed = build.fadd(build.uitofp(build.load(row(counts, loop.index), align=1), _FLOATS), eta)
            weights = build.fmul(smoothed, build.load(row(factors, loop.index), align=1))
            build.store(build.fadd(build.load(running), weights), running)
            build.store(build.load(running), row(sums, loop.index), align=1)

        across = build.load(running)
        for by in (1, 2, 4, 8):
            across = build.fadd(across, shifted(across, by))
        target = build.fmul(everywhere(across, LANES - 1), uniform)
        passed = build.bitcast(build.fcmp_ordered("<", across, target), ir.IntType(LANES))
        column = build.zext(build.ctpop(passed), _LONG)
        left = build.extract_element(build.fsub(target, shifted(across, 1)), column)

        chosen = cgutils.alloca_once_value(build, column)
        with cgutils.for_range(build, build.sub(n_rows, _LONG(1))) as loop:
            cell = build.add(build.mul(loop.index, _LONG(LANES)), column)
            is_past = build.fcmp_ordered("<", build.load(build.gep(sums.data, [cell])), left)
            build.store(build.add(build.load(chosen), build.select(is_past, _LONG(LANES), _LONG(0))), chosen)
        return build.load(chosen)

    return types.int64(counts, types.float32, factors, sums, types.float32), generate


draw: Any = intrinsic(_draw)
