"""What is public stays. `public_names.txt` has a line for each promise, and this file as a script adds to it.

A function has a line for its required parameters, and one more for each optional one. So a new option or
field only adds lines, and a change that could break a caller loses one.
"""

import dataclasses
import enum
import importlib
import inspect
from pathlib import Path

import typer

from tiepoint.cli.program import app

LISTING = Path(__file__).with_name("public_names.txt")
MODULES = ["", ".plot", ".compat.matlab", ".compat.cv2", ".compat.cv2.xfeatures2d"]
OPENCVS_OWN = {"KeyPoint", "DMatch", "error"}
PROTOCOLS = {"__len__", "__getitem__", "__iter__"}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("tiepoint.")


def of_signature(name, function):
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    positional = [one for one in bare if one.kind <= one.POSITIONAL_OR_KEYWORD]
    for count in range(sum(one.default is one.empty for one in positional), len(positional) + 1):
        yield f"{name}({', '.join(map(str, positional[:count]))})"
    yield from (f"{name}(*, {one})" for one in bare if one.kind == one.KEYWORD_ONLY)


def of_class(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in kind)
        return
    if issubclass(kind, Exception):
        yield from (f"{name} derives from {base.__name__}" for base in kind.__mro__[1:-2])
        return
    yield from of_signature(name, kind)
    members = {member for base in filter(is_ours, kind.__mro__) for member in vars(base)}
    members |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for member in members:
        if member in PROTOCOLS or not member.startswith("_"):
            value = getattr(kind, member, None)
            if callable(value):
                yield from of_signature(f"{name}.{member}", value)
            elif ".cv2." not in name:  # OpenCV's classes have only methods
                yield f"{name}.{member}"


def of_module(module):
    for short in module.__all__:
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        if isinstance(value, int):
            yield f"{name} = {value}"
        elif short in OPENCVS_OWN or "xfeatures2d" in name:  # the latter only repeats names
            yield name
        else:
            yield from of_class(name, value) if inspect.isclass(value) else of_signature(name, value)


def of_command(name, command):
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    words = [one.name.upper() + "..." * (one.nargs < 0) for one in arguments]
    yield " ".join(
        [name, *(word if one.required else f"[{word}]" for word, one in zip(words, arguments, strict=True))]
    )
    for option in (one for one in command.params if one not in arguments):
        values = "" if option.is_flag else " VALUE" * option.nargs + "..." * option.multiple
        default = "required" if option.required else f"default {option.default}"
        yield from (f"{name} {flag}{values} ({default})" for flag in option.opts + option.secondary_opts)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from of_command(f"{name} {word}", subcommand)


def offered():
    modules = (importlib.import_module(f"tiepoint{name}") for name in MODULES)
    names = {line for module in modules for line in of_module(module)}
    return names | set(of_command("tiepoint", typer.main.get_command(app)))


def promised():
    return set(LISTING.read_text(encoding="utf-8").splitlines())


def test_nothing_public_has_gone_or_changed():
    broken = "\n".join(sorted(promised() - offered()))
    assert not broken, f"Users' programs rely on these, so bring them back:\n{broken}"


def test_every_addition_is_recorded():
    added = "\n".join(sorted(offered() - promised()))
    assert not added, f"If these are to stay for ever, record them with `python {__file__}`:\n{added}"


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in sorted(promised() | offered())), encoding="utf-8")
