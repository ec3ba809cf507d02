"""Pinned memory: the host memory that a GPU copies to and from at full speed.

A large result stays in the pinned memory that it was downloaded to, since copying it again would take longer
than its transfer. The system cannot page such memory out, so results may hold only so much of it.
"""

import ctypes
import mmap
import os
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.sizes import ceil_div, round_up, size_class

MOST_IN_RESULTS = 256 << 20
_MOST_IDLE = 256 << 20
# A smaller result is copied in a few microseconds.
_SMALLEST_KEPT = 64 << 10
# A smaller part of a copy does not repay waking a thread, and more threads do not get more from the memory.
_SMALLEST_PART, _MOST_PARTS = 128 << 10, 8

Bytes = NDArray[np.uint8]


class _Block(NamedTuple):
    """Whole pages, and the driver's object that keeps them pinned."""

    address: int
    size: int
    owner: Any


class _Lease:
    """The base of an array in a block. The block goes back to its pool with the array's last view."""

    __slots__ = ("__array_interface__", "_returned", "block")

    def __init__(self, block: _Block, nbytes: int, returned: deque[_Block]) -> None:
        self.block, self._returned = block, returned
        self.__array_interface__ = {"shape": (nbytes,), "typestr": "|u1", "data": (block.address, False)}

    def __del__(self) -> None:
        self._returned.append(self.block)  # this may run anywhere, so it takes no lock


class PinnedPool:
    """One GPU's pinned memory. `allocate` takes a size, and gives an address and what keeps it valid."""

    def __init__(self, allocate: Callable[[int], tuple[int, Any]]) -> None:
        self._allocate, self._lock = allocate, threading.Lock()
        self._idle: defaultdict[int, list[_Block]] = defaultdict(list)
        self._returned: deque[_Block] = deque()
        self._in_results: dict[int, int] = {}
        self.idle_bytes = self.result_bytes = 0
        _pools.add(self)

    def take(self, nbytes: int) -> Bytes:
        """Uninitialised bytes. They must outlive any transfer that uses them."""
        size = max(size_class(nbytes), mmap.PAGESIZE)
        with self._lock:
            self._collect()
            if block := (idle.pop() if (idle := self._idle[size]) else None):
                self.idle_bytes -= size
        if not block:
            address, owner = self._allocate(size + mmap.PAGESIZE)
            block = _Block(round_up(address, mmap.PAGESIZE), size, owner)
        return np.asarray(_Lease(block, nbytes, self._returned))

    def as_result(self, pinned: Bytes) -> Bytes:
        """Bytes from `take` for a caller to keep: themselves while results hold little, or else a copy."""
        lease: Any = pinned.base
        if lease is None or lease.block.address in self._in_results:  # it has been through here already
            return pinned
        if len(pinned) >= _SMALLEST_KEPT:
            with self._lock:
                if self.result_bytes + lease.block.size <= MOST_IN_RESULTS:
                    self._in_results[lease.block.address] = lease.block.size
                    self.result_bytes += lease.block.size
                    return pinned
        stage(copy := np.empty_like(pinned), pinned, for_gpu=False)
        return copy

    def empty(self) -> None:
        """Give the idle blocks back to the system."""
        with self._lock:
            self._collect()
            self._idle.clear()
            self.idle_bytes = 0

    def _collect(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self.result_bytes -= self._in_results.pop(block.address, 0)
            if self.idle_bytes + block.size <= _MOST_IDLE:
                self._idle[block.size].append(block)
                self.idle_bytes += block.size


def is_pinned(array: NDArray[Any]) -> bool:
    """Whether it is a view of memory from a pool, as an earlier result may be."""
    base: Any = array
    while type(base) is np.ndarray:
        base = base.base
    return type(base) is _Lease


def stage(target: Bytes, source: Bytes, for_gpu: bool = True) -> None:
    """Copy bytes into or out of pinned memory, which takes one thread longer than their transfer."""
    if len(source) <= 2 * _SMALLEST_PART:
        target[: len(source)] = source
    else:
        from tiepoint.devices.cpu.copying import copy_on_threads

        copy_on_threads(target, source, max(ceil_div(len(source), _MOST_PARTS), _SMALLEST_PART), for_gpu)


# A forked child either lacks a driver's pinned pages or shares them with its parent, who will reuse them.
# So it gets ordinary pages with the same results at the same addresses.
_pools: weakref.WeakSet[PinnedPool] = weakref.WeakSet()
_forking = threading.local()
_MAP_FIXED = 0x10


def _copy_results() -> None:
    _forking.results = []
    for pool in list(_pools):
        with pool._lock:
            pool._collect()
            _forking.results += [(at, ctypes.string_at(at, size)) for at, size in pool._in_results.items()]


def _drop_copies() -> None:
    _forking.results = []


def _restore_results() -> None:
    _pools.clear()
    for address, contents in _forking.results:
        place = ctypes.c_void_p(address), ctypes.c_size_t(len(contents))
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        ctypes.CDLL(None).mmap(*place, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0))
        ctypes.memmove(address, contents, len(contents))
    _drop_copies()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_copy_results, after_in_parent=_drop_copies, after_in_child=_restore_results)
