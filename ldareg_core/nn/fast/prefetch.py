"""Asks the processor for a row before it is read. Numba cannot, but LLVM has a portable way."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS_AHEAD = 2  # a row then arrives from memory while those before it are computed
_INT, _LONG = ir.IntType(32), ir.IntType(64)
_LINE = _LONG(64)  # bytes
_TO_READ, _INTO_NEAREST_CACHE, _AS_DATA = _INT(0), _INT(3), _INT(1)


def _prefetch_row(_: Any, matrix: Any, row: Any) -> Any:
    """Only a hint, which reads nothing: a row past the matrix's end does no harm."""

    def generate(context: Any, build: ir.IRBuilder, signature: Any, values: Any) -> None:
        array = context.make_array(signature.args[0])(context, build, values[0])
        n_bytes = build.extract_value(array.strides, 0)
        start = cgutils.pointer_add(build, array.data, build.mul(values[1], n_bytes), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT, _INT, _INT])
        prefetch = build.module.declare_intrinsic("llvm.prefetch", [start.type], kind)
        with cgutils.for_range_slice(build, _LONG(0), n_bytes, _LINE) as (offset, _):
            build.call(prefetch, [build.gep(start, [offset]), _TO_READ, _INTO_NEAREST_CACHE, _AS_DATA])

    return types.void(matrix, types.int64), generate


prefetch_row: Any = intrinsic(_prefetch_row)
