"""Which pages of a TIFF are the frames of a series, by what ImageJ, OME and other writers say of its axes."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tiepoint.images.formats.pixels import chosen_channel

Axes = list[tuple[str, int]]
"""The letter and length of each axis across pages, the slowest first. C is channels, T time and Z depth."""

# How tifffile itself describes an array.
_SHAPED = re.compile(r'\{.*"shape": \[[\d, ]*\].*\}$')
_NOUNS = {"T": "times", "Z": "depths"}


class Layout(NamedTuple):
    """The numbers of the pages that are frames, in order, and how many channels there were to choose from."""

    pages: Sequence[int]
    channels: int


def declared_axes(tiff: Any, first: Any) -> Axes:
    """The axes of a file that is not OME's, or none if it does not say."""
    if (described := tiff.imagej_metadata) is not None:
        sizes = {"T": described.get("frames", 1), "Z": described.get("slices", 1)}
        images = described.get("images", 1)
        within_pages = first.samplesperpixel > 1 and images == math.prod(sizes.values())
        sizes["C"] = 1 if within_pages else described.get("channels", 1)
        if math.prod(sizes.values()) == 1:
            return [("T", images)]
        order = str(described.get("order", "")).upper()
        return [(axis, sizes[axis]) for axis in (order[::-1] if sorted(order) == list("CTZ") else "TZC")]
    if _SHAPED.match(first.shaped_description or ""):
        described = json.loads(first.shaped_description)
        shape = described["shape"]
        letters = described.get("axes") or "?" * len(shape)
    elif tiff.is_stk or tiff.is_lsm or tiff.is_fluoview or tiff.is_scanimage or tiff.is_nih:
        shape, letters = tiff.series[0].shape, tiff.series[0].axes
    else:
        return []
    across = [at for at in range(len(shape)) if math.prod(shape[at:]) == first.size]
    return list(zip(letters.upper(), shape[: across[0]], strict=False)) if across else []


def layout_of(axes: Axes, count: int, channel: int | None) -> Layout:
    """The frames among so many pages, which run through the axes once or, if they were appended, again."""
    if count == 1:  # a page that was cut out of a stack often keeps the stack's description
        return Layout(range(1), 1)
    _check_one_series(axes)
    for at, (axis, channels) in enumerate(axes):
        if axis == "C" and channels > 1:
            chosen, stride = chosen_channel(channel, channels), math.prod(size for _, size in axes[at + 1 :])
            return Layout([page for page in range(count) if page // stride % channels == chosen], channels)
    return Layout(range(count), 1)


def ome_layout(description: str, count: int, channel: int | None) -> Layout | None:
    """The frames that this file holds of an OME data set, or None if the description names none here."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(description)
    except ElementTree.ParseError as error:
        if count == 1:
            return None
        raise ValueError(f"it is damaged: its OME description cannot be parsed ({error})") from error
    if count == 1 and root.find(".//{*}TiffData/{*}UUID") is None:  # no part of a set of files
        return None
    images = [_ome_planes(pixels, root.get("UUID"), count) for pixels in root.iterfind("{*}Image/{*}Pixels")]
    images = [(sizes, planes) for sizes, planes in images if planes]
    if not images:
        return None
    if len(images) > 1 and any(sizes["T"] * sizes["Z"] > 1 for sizes, _ in images):
        raise ValueError(f"it holds {len(images)} separate series; save the one that you want on its own")
    channels = max(sizes["C"] for sizes, _ in images)
    _check_one_series(list(images[0][0].items())[::-1])
    chosen = chosen_channel(channel, channels) if channels > 1 else 0
    return Layout([page for _, planes in images for c, _, page in sorted(planes) if c == chosen], channels)


def _ome_planes(
    pixels: Any, uuid: str | None, count: int
) -> tuple[dict[str, int], list[tuple[int, int, int]]]:
    """An OME image's sizes, and the channel, time or depth, and page of each of its planes in this file."""
    order = pixels.get("DimensionOrder", "XYCZT")[2:]
    sizes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in order}
    if (first_channel := pixels.find("{*}Channel")) is not None:
        sizes["C"] = max(1, sizes["C"] // int(first_channel.get("SamplesPerPixel", 1)))
    strides = {axis: math.prod(sizes[faster] for faster in order[:at]) for at, axis in enumerate(order)}
    planes = {}
    for run in pixels.iterfind("{*}TiffData"):
        if uuid and (run.findtext("{*}UUID") or uuid).strip() != uuid:
            continue
        start = sum(int(run.get(f"First{axis}", 0)) * strides[axis] for axis in order)
        first_page = int(run.get("IFD", 0))
        length = int(run.get("PlaneCount", run.get("NumPlanes", 1 if "IFD" in run.attrib else 0))) or count
        for plane, page in enumerate(range(first_page, min(first_page + length, count)), start):
            at = {axis: plane // strides[axis] % sizes[axis] for axis in order}
            planes[page] = at["C"], at["T"] + at["Z"], page
    return sizes, list(planes.values())


def _check_one_series(axes: Axes) -> None:
    long = [f"{size} {_NOUNS.get(axis, 'steps')}" for axis, size in axes if axis != "C" and size > 1]
    if len(long) > 1:
        raise ValueError(
            f"its pages are {' by '.join(long)}, and a series has one axis; save one depth, or a projection, "
            "as a stack of its own (in ImageJ, with Duplicate or Z Project)"
        )
