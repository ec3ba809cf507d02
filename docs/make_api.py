"""Writes docs/api.md from the signatures and docstrings of the public names: `python docs/make_api.py`."""

import inspect
import re
import textwrap
from pathlib import Path

import tiepoint
from tiepoint import plot
from tiepoint.compat import matlab
from tiepoint.features.extractor import Extractor

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

<!-- Written by docs/make_api.py: change the docstrings, and run it again. -->

The examples assume `import numpy as np`, `import tiepoint as tp`, and that the name they show is imported.
[Conventions and limits](conventions.md) hold throughout. `tiepoint.compat.cv2` has
[OpenCV's interface](opencv.md)."""
# By the part of the package that defines a name.
SUBJECTS = {
    "images": "Images",
    "features": "Features",
    "matching": "Matching",
    "geometry": "Geometry",
    "cameras": "Cameras",
    "pipelines": "Whole jobs",
    "correlation": "Correlation",
    "flow": "Video",
    "poses": "Poses",
    "plot": "Pictures",
    "compat": "MATLAB's functions",
    "devices": "Devices",
    "errors": "Errors",
}
LISTS = {"Args": "Arguments", "Attributes": "Fields", "Raises": "Raises"}


def markdown(docstring):
    """A docstring's paragraphs, with its lists as lists and its examples as code."""
    for part in re.split(r"\n\n(?=\S)", docstring):
        title, _, body = part.partition(":\n    ")
        body = textwrap.dedent(f"    {body}")
        if title == "Example":
            yield f"```pycon\n{body}\n```"
        elif title in LISTS:
            items = re.sub(r"(?m)^(\S[^:\n]*):", r"- `\1`:", body.replace("\n    ", "\n  "))
            yield f"{LISTS[title]}:\n\n{items}"
        else:
            yield f"{title}: {body}" if title in ("Returns", "Yields") else part


def call(name, function):
    """How to call it, without the annotations: the docstrings give shapes and types."""
    parameters = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    text = textwrap.fill(f"{name}{inspect.Signature(bare)}", 100, subsequent_indent="    ")
    return f"```text\n{text}\n```"


def is_result(kind):
    """Whether only tiepoint makes these: a record's docstring has no example of making one."""
    return inspect.isclass(kind) and f"{kind.__name__}(" not in kind.__doc__


def members(kind):
    """The public methods and properties that one of our classes defines, if they have a docstring."""
    for name, member in vars(kind).items() if inspect.isclass(kind) else ():
        described = isinstance(member, property) or inspect.isroutine(member)
        if described and member.__doc__ and not name.startswith("_"):
            yield name, getattr(kind, name)


def heading(name, value):
    """Anchors ignore case, so the word "class" is what tells `Strain` from `strain`."""
    return f"class {name}" if inspect.isclass(value) else name


def link(name, value):
    return f"[{name}](#{heading(name, value).lower().replace('.', '').replace(' ', '-')})"


def entry(name, value, level="###"):
    yield f"{level} {heading(name, value)}"
    if callable(value) and not is_result(value):
        yield call(name, value)
    yield from markdown(inspect.getdoc(value))
    for member_name, member in members(value):
        yield from entry(f"{name}.{member_name}", member, "####")


def reference():
    groups = {subject: {} for subject in SUBJECTS.values()}
    for prefix, module in (("", tiepoint), ("plot.", plot), ("compat.matlab.", matlab)):
        for name in module.__all__:
            value = getattr(module, name)
            groups[SUBJECTS[value.__module__.split(".")[1]]][prefix + name] = value
    groups["Features"] |= {f"extractor.{name}": one for name, one in members(Extractor) if callable(one)}
    contents, parts = ["| Subject | Names in `tiepoint` |", "|---|---|"], []
    for subject, values in groups.items():
        contents.append(f"| {subject} | {', '.join(map(link, values, values.values()))} |")
        parts += [f"## {subject}", *(part for pair in values.items() for part in entry(*pair))]
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
