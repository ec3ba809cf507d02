"""`BFMatcher`: OpenCV's methods and overloads, around the searches of `searches`."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, Self

from tiepoint import checks
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2 import installed
from tiepoint.compat.cv2.arguments import offered, truth
from tiepoint.compat.cv2.errors import raising_cv2_error
from tiepoint.compat.cv2.handover import hand_over, like_opencv
from tiepoint.compat.cv2.objects import DMatches
from tiepoint.compat.cv2.searches import METRICS, Found, Search, TrainSets
from tiepoint.errors import InputError

_NORMS: dict[int | str, int] = {
    cv.DESCRIPTOR_MATCHER_BRUTEFORCE: cv.NORM_L2,
    cv.DESCRIPTOR_MATCHER_BRUTEFORCE_L1: cv.NORM_L1,
    cv.DESCRIPTOR_MATCHER_BRUTEFORCE_HAMMING: cv.NORM_HAMMING,
    cv.DESCRIPTOR_MATCHER_BRUTEFORCE_HAMMINGLUT: cv.NORM_HAMMING,
    cv.DESCRIPTOR_MATCHER_BRUTEFORCE_SL2: cv.NORM_L2SQR,
    "BruteForce": cv.NORM_L2,
    "BruteForce-L1": cv.NORM_L1,
    "BruteForce-Hamming": cv.NORM_HAMMING,
    "BruteForce-HammingLUT": cv.NORM_HAMMING,
    "BruteForce-Hamming(2)": cv.NORM_HAMMING2,
    "BruteForce-SL2": cv.NORM_L2SQR,
}


class DescriptorMatcher:
    """The base of `BFMatcher`, which makes one by name."""

    @staticmethod
    @raising_cv2_error
    def create(descriptorMatcherType: Any = None, *, matcherType: Any = None) -> Any:
        """The matcher for a name such as "BruteForce-Hamming", or for a DESCRIPTOR_MATCHER_ constant."""
        kind = descriptorMatcherType if matcherType is None else matcherType
        if not isinstance(kind, str | int):
            raise InputError(f"the matcher's type must be a name or a constant, not {type(kind).__name__}")
        if kind not in _NORMS:
            reason = InputError(
                f"tiepoint does not offer the matcher {kind!r}; 'BruteForce' is its exact one"
            )
            if kind not in ("FlannBased", cv.DESCRIPTOR_MATCHER_FLANNBASED):
                raise reason
            return hand_over(
                "FLANN's matches", reason, lambda: installed.opencv.DescriptorMatcher_create(kind)
            )
        return BFMatcher(_NORMS[kind])


class BFMatcher(DescriptorMatcher):
    """Exact matching. Without trainDescriptors a method searches the added sets, and takes a mask for each.

    With `crossCheck`, `match` and `knnMatch` keep only rows that are each other's nearest.
    """

    @raising_cv2_error
    def __init__(self, normType: int = cv.NORM_L2, crossCheck: bool = False) -> None:
        offered("normType", normType, METRICS, "NORM_L1, NORM_L2, NORM_L2SQR, NORM_HAMMING or NORM_HAMMING2")
        self._norm, self._cross_check, self._added = normType, truth("crossCheck", crossCheck), TrainSets(())

    @classmethod
    def create(cls, normType: int = cv.NORM_L2, crossCheck: bool = False) -> Self:  # type: ignore[override]
        """A matcher, as from the constructor."""
        return cls(normType, crossCheck)

    @raising_cv2_error
    def add(self, descriptors: Iterable[Any]) -> None:
        """Add a list of train sets. A match's imgIdx is the number of its set."""
        if not checks.is_iterable(descriptors):
            raise InputError(f"add takes a list of arrays, not {type(descriptors).__name__}")
        self._added = TrainSets((*self._added.given, *descriptors))

    @raising_cv2_error
    def train(self) -> None:
        """Join the added sets now, and not at the first search."""
        _ = self._added.joined

    def clear(self) -> None:
        """Forget the added sets."""
        self._added = TrainSets(())

    def empty(self) -> bool:
        """Whether no set has been added."""
        return not self._added.given

    def getTrainDescriptors(self) -> tuple[Any, ...]:
        """The added sets."""
        return self._added.given

    def isMaskSupported(self) -> bool:
        """Always."""
        return True

    def clone(self, emptyTrainData: bool = False) -> Self:
        """A matcher with the same options, and the same added sets unless `emptyTrainData`."""
        twin = self.create(self._norm, self._cross_check)
        twin.add(() if emptyTrainData else self._added.given)
        return twin

    @like_opencv
    def match(
        self, queryDescriptors: Any, trainDescriptors: Any = ..., mask: Any = None, *, masks: Any = None
    ) -> DMatches:
        """The nearest train row of each query row that has one."""
        if isinstance(trainDescriptors, list | tuple) and not self.empty():
            trainDescriptors, masks = ..., trainDescriptors
        return self._nearest(self._search(queryDescriptors, trainDescriptors, mask, masks), 1).matches()

    @like_opencv
    def knnMatch(self, queryDescriptors: Any, *arguments: Any, **named: Any) -> tuple[DMatches, ...]:
        """For each query row, its k nearest train rows, or as many as it has.

        The other arguments are ``trainDescriptors, k, mask, compactResult`` or ``k, masks, compactResult``.
        `compactResult` leaves out the queries without a match.
        """

        def run(
            trainDescriptors: Any, k: int, mask: Any = None, compactResult: bool = False, *, masks: Any = None
        ) -> tuple[DMatches, ...]:
            search = self._search(queryDescriptors, trainDescriptors, mask, masks)
            return self._nearest(search, checks.integer("k", k, 1)).grouped(
                truth("compactResult", compactResult)
            )

        return run(*_with_train(arguments, named), **named)

    @like_opencv
    def radiusMatch(self, queryDescriptors: Any, *arguments: Any, **named: Any) -> tuple[DMatches, ...]:
        """For each query row, the train rows within `maxDistance`, which stands where `knnMatch` has k."""

        def run(
            trainDescriptors: Any,
            maxDistance: float,
            mask: Any = None,
            compactResult: bool = False,
            *,
            masks: Any = None,
        ) -> tuple[DMatches, ...]:
            search = self._search(queryDescriptors, trainDescriptors, mask, masks)
            return search.within(maxDistance).grouped(truth("compactResult", compactResult))

        return run(*_with_train(arguments, named), **named)

    def __getattr__(self, name: str) -> Any:
        if name not in ("getDefaultName", "read", "save", "write") or installed.opencv is None:
            raise AttributeError(f"BFMatcher has no attribute {name!r}")
        return getattr(self._opencvs_own(), name)

    def _opencvs_own(self) -> Any:
        """OpenCV's matcher with the same options and added sets."""
        twin = installed.opencv.BFMatcher(self._norm, self._cross_check)
        if not self.empty():
            twin.add(self._added.given)
        return twin

    def _search(self, query: Any, train: Any, mask: Any, masks: Any) -> Search:
        if train is ...:
            return Search(self._norm, query, self._added, mask if masks is None else masks)
        return Search(self._norm, query, TrainSets((train,)), [mask] if masks is None else masks)

    def _nearest(self, search: Search, k: int) -> Found:
        if self._cross_check and k > 1:
            raise InputError(
                f"crossCheck keeps one match for a query, not k={k}; use k=1 or crossCheck=False"
            )
        return search.mutual() if self._cross_check else search.nearest(k)


def _with_train(arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    """Positional arguments that start with the train descriptors, or with ``...`` for the added sets."""
    left_out = "trainDescriptors" not in named and (not arguments or isinstance(arguments[0], Real))
    return (..., *arguments) if left_out else arguments
