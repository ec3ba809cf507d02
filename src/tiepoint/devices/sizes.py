"""Sizes in whole groups, vectors or cache lines."""

_SMALLEST_CLASS, _LARGEST_CLASS_STEP = 256, 32 << 20


def ceil_div(count: int, size: int) -> int:
    """How many groups of `size` cover `count`."""
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    """The least multiple that is no less than `count`."""
    return -(-count // multiple) * multiple


def size_class(nbytes: int) -> int:
    """A size to ask of a memory pool. With few distinct sizes, changing shapes do not grow the pool."""
    if nbytes > _LARGEST_CLASS_STEP:
        return round_up(nbytes, _LARGEST_CLASS_STEP)
    return 1 << (max(nbytes, _SMALLEST_CLASS) - 1).bit_length()
