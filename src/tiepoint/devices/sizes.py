"""Sizes in whole groups, vectors or cache lines."""


def ceil_div(count: int, size: int) -> int:
    """How many groups of `size` cover `count`."""
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    """The least multiple that is no less than `count`."""
    return -(-count // multiple) * multiple
