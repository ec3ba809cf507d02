"""The way into every call: what tiepoint does not offer goes to the installed OpenCV, with one warning."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, ParamSpec, TypeVar

import numpy as np

from tiepoint.compat.cv2 import installed
from tiepoint.compat.cv2.errors import NotOfferedError, raising_cv2_error
from tiepoint.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

# Their first result is a plain matrix, even for UMats.
_RETURN_A_MAT = ("find", "estimate")


def hand_over(name: str, reason: Exception, theirs: Callable[[], T]) -> T:
    """What OpenCV gives in our place. Without it, the reason is an error."""
    if installed.opencv is None:
        raise InputError(f"{reason}. OpenCV would take over if it were installed: {installed.INSTALL}")
    result = theirs()
    installed.warn_once(name, str(reason))
    return result


def like_opencv(function: Callable[P, T]) -> Callable[P, T]:
    """A function or method that OpenCV has under the same name, with OpenCV's errors and UMats.

    OpenCV's own gets the call if this one raises `NotOfferedError`. For a method, the object's
    `_opencvs_own` makes its twin.
    """
    name, is_method = function.__name__, "self" in inspect.signature(function).parameters

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            result = function(*arguments, **named)
        except NotOfferedError as reason:

            def theirs() -> Any:
                owner = arguments[0]._opencvs_own() if is_method else installed.opencv
                return getattr(owner, name)(*arguments[is_method:], **named)

            return hand_over(name, reason, theirs)
        if not any(map(installed.is_umat, (*arguments, *named.values()))):
            return result
        if not isinstance(result, tuple):
            return _as_umat(result)
        plain = int(name.startswith(_RETURN_A_MAT))
        return (*result[:plain], *map(_as_umat, result[plain:]))

    return raising_cv2_error(call)


def overloaded(name: str, *forms: Callable[..., T]) -> Callable[..., T]:
    """One function for several signatures: the first that takes the arguments' names and kinds is called.

    A parameter that is annotated as a number takes no array, one that is `Annotated` takes what passes its
    test, and only one called `params` takes UsacParams.
    """
    signatures = [inspect.signature(form) for form in forms]

    def fits(signature: inspect.Signature, arguments: tuple[Any, ...], named: dict[str, Any]) -> bool:
        try:
            given = signature.bind(*arguments, **named).arguments
        except TypeError:
            return False
        return all(_is_of_kind(signature.parameters[key], value) for key, value in given.items())

    # Binding a signature takes as long as a small fit, so a choice that depends only on types is kept.
    by_type = not any(_tests_of(one) for signature in signatures for one in signature.parameters.values())
    chosen: dict[tuple[Any, ...], Callable[..., T]] = {}

    def call(*arguments: Any, **named: Any) -> T:
        kinds = (*map(type, arguments), *named, *map(type, named.values()))
        if (form := chosen.get(kinds)) is None:
            fitting = (one for one, its in zip(forms, signatures, strict=True) if fits(its, arguments, named))
            form = next(fitting, forms[0])  # whose error names what is wrong
            if by_type:
                chosen[kinds] = form
        return form(*arguments, **named)

    call.__name__, call.__qualname__, call.__doc__ = name, name, forms[0].__doc__
    call.__signature__ = signatures[0]  # type: ignore[attr-defined]
    return like_opencv(call)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


Matrix = Annotated[Any, lambda value: not _is_number(value)]


def _is_of_kind(parameter: inspect.Parameter, value: Any) -> bool:
    if (parameter.name == "params") != (type(value).__name__ == "UsacParams"):
        return False
    if parameter.annotation in (int, float):
        return _is_number(value)
    return all(test(value) for test in _tests_of(parameter))


def _tests_of(parameter: inspect.Parameter) -> tuple[Callable[[Any], bool], ...]:
    return getattr(parameter.annotation, "__metadata__", ())


def _as_umat(value: Any) -> Any:
    return installed.opencv.UMat(value) if isinstance(value, np.ndarray) else value
