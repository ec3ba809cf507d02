"""The way from Python into every kernel: check the arguments, release the GIL, and run it alone or as a job.

This is compiled too, since Python would spend a microsecond on each array. It follows a table with a row
for each tuple, number and array of a signature, and uses only Python's stable C interface.
"""

import ctypes
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.compiled_function import CompiledFunction, helper
from tiepoint.devices.cpu.job import lead
from tiepoint.devices.cpu.signatures import Block, Group, In1, Kind
from tiepoint.devices.cpu.system import byte_at, c_function, peek, run_part

MISMATCH = -1

_TUPLE, _INTEGER, _TRUTH, _REAL, _ARRAY = range(5)
# A row: what it is, the row of its tuple and its place there, its length or dimensions, and for an array
# the size of an element, a bit for each format letter that will do, and the flags that ask for its buffer.
_KIND, _PARENT, _PLACE, _LENGTH, _ITEMSIZE, _LETTERS, _FLAGS, _ROW = range(8)
_FORMAT_LETTERS = {"b": "?", "i": "bhilq", "u": "BHILQ", "f": "fd"}
_FIRST_LETTER = ord("?")
_UNALIGNED, _OWN_ORDER = ord("="), ord("<" if sys.byteorder == "little" else ">")  # either may come first
_CONTIGUOUS_WITH_FORMAT, _WRITABLE = 0x3C, 0x01
# Each row's scratch is a Py_buffer, whose words these are, and then the row's object.
_DATA, _OWNER, _ELEMENT_BYTES, _DIMENSIONS, _FORMAT, _SHAPE, _OBJECT, _SCRATCH = 0, 1, 3, 4, 5, 6, 10, 11
MOST_ROWS = 48
_MOST_WORDS = 5 * MOST_ROWS

_tuple_size, _tuple_item = c_function("PyTuple_Size", np.int64), c_function("PyTuple_GetItem", np.int64)
_as_integer, _as_real = c_function("PyLong_AsLongLong", np.int64), c_function("PyFloat_AsDouble", np.float64)
_is_true = c_function("PyObject_IsTrue", np.int32)
_get_buffer, _release_buffer = (
    c_function("PyObject_GetBuffer", np.int32),
    c_function("PyBuffer_Release", None),
)
_has_failed, _clear_error = c_function("PyErr_Occurred", np.int64), c_function("PyErr_Clear", None)
_release_gil, _take_gil = c_function("PyEval_SaveThread", np.int64), c_function("PyEval_RestoreThread", None)
_i64: Any = np.int64


@helper
def _is_as_declared(view: int, row: Any) -> bool:
    letters = peek(view, _FORMAT)
    first = byte_at(letters)
    letter = byte_at(letters + ((first == _UNALIGNED) | (first == _OWN_ORDER))) - _FIRST_LETTER
    alike = (peek(view, _DIMENSIONS) >> 32 == row[_LENGTH]) & (peek(view, _ELEMENT_BYTES) == row[_ITEMSIZE])
    return bool(alike & (letter >= 0) & (row[_LETTERS] >> (letter & 63) & 1))


def _enter(arguments: int, job: int, kernel: int, table: In1[np.int64]) -> int:
    memory = simd.on_stack(_MEMORY)
    words, scratch = _i64(memory.ctypes.data), _MOST_WORDS
    count, rows, fits = 0, 0, True
    while fits and rows * _ROW < len(table):
        row, own = simd.load(table, rows * _ROW, _ROW), scratch + rows * _SCRATCH
        parent = simd.load_one(memory, scratch + row[_PARENT] * _SCRATCH + _OBJECT)
        value = _tuple_item(parent, row[_PLACE]) if rows else arguments
        simd.store_one(memory, own + _OBJECT, value)
        simd.store_one(memory, own + _OWNER, 0)
        rows += 1
        if row[_KIND] == _TUPLE:
            fits = _tuple_size(value) == row[_LENGTH]
        elif row[_KIND] == _ARRAY:
            view = words + 8 * own
            fits = _get_buffer(value, view, row[_FLAGS]) == 0 and _is_as_declared(view, row)
            simd.store_one(memory, count, peek(view, _DATA))
            for axis in range(row[_LENGTH] if fits else 0):
                simd.store_one(memory, count + 1 + axis, peek(peek(view, _SHAPE), axis))
            count += 1 + row[_LENGTH]
        else:
            if row[_KIND] == _REAL:
                simd.store_one(memory, count, simd.reinterpret(_as_real(value), _i64))
            else:
                simd.store_one(
                    memory, count, _as_integer(value) if row[_KIND] == _INTEGER else _is_true(value)
                )
            count, fits = count + 1, not _has_failed()
    result = _i64(MISMATCH)
    if fits:
        thread = _release_gil()
        result = lead(job, kernel, words) if job else run_part(kernel, words, peek(words, 0), peek(words, 1))
        _take_gil(thread)
    else:
        _clear_error()
    for index in range(rows):
        _release_buffer(words + 8 * (scratch + index * _SCRATCH))  # nothing, if it has no owner
    return int(result)


_MEMORY = _MOST_WORDS + MOST_ROWS * _SCRATCH
_ENTRY = CompiledFunction(_enter, ranged=True)
# Its first two parameters are a part's numbers. The call holds the GIL.
_PROTOTYPE = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.c_int64)


def _rows(kind: Kind, own: int = 0, parent: int = 0, place: int = 0) -> Iterator[tuple[int, ...]]:
    if isinstance(kind, Group):
        yield _TUPLE, parent, place, len(kind.members), 0, 0, 0
        row = own + 1
        for index, member in enumerate(kind.members):
            yield from (rows := list(_rows(member, row, own, index)))
            row += len(rows)
    elif isinstance(kind, Block):
        letters = sum(1 << ord(letter) - _FIRST_LETTER for letter in _FORMAT_LETTERS[kind.dtype.kind])
        flags = _CONTIGUOUS_WITH_FORMAT | _WRITABLE * kind.writable
        yield _ARRAY, parent, place, kind.ndim, kind.dtype.itemsize, letters, flags
    else:
        yield {"i": _INTEGER, "b": _TRUTH, "f": _REAL}[kind.dtype.kind], parent, place, 0, 0, 0, 0


def caller(kernel: int, signature: Group) -> Callable[[tuple[Any, ...], int], int]:
    """A function of a kernel's arguments and a job's address, or 0 to run it on this thread alone.

    It returns 0, `MISMATCH` if the arguments are not of this signature, or a number for `exception_at`.
    """
    table = [word for row in _rows(signature) for word in row]
    if len(table) > MOST_ROWS * _ROW:
        raise TypeError(f"a kernel can take at most {MOST_ROWS} tuples, numbers and arrays")
    # The words of `_enter`'s arguments, followed by the table that they point to.
    words = (ctypes.c_int64 * (5 + len(table)))(0, 0, kernel, 0, len(table), *table)
    words[3] = ctypes.addressof(words) + 5 * 8
    return partial(_PROTOTYPE(_ENTRY.address(_ENTRY.variants[0])), words)


def exception_at(address: int) -> Exception:
    """What a kernel raised. It keeps the address and the length of its class and arguments, pickled."""
    start, length = ctypes.c_void_p.from_address(address), ctypes.c_int32.from_address(address + 8)
    kind, arguments = pickle.loads(ctypes.string_at(start, length.value))
    error: Exception = kind(*arguments)
    return error
