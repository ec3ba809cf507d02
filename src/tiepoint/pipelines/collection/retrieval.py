"""Finding the photos that look alike, by a signature of each one's features.

The signature is VLAD (Jégou et al., CVPR 2010), normalised word by word (Arandjelović and Zisserman, CVPR
2013): descriptors go to the nearest of a few words, and each word keeps the direction of their summed
residuals along the main axes. It is rounded to bytes, so that the search is exact and the same on every
device. The vocabulary is learnt once and stored, so new photos leave the old signatures as they are.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.device import DeviceLike
from tiepoint.matching.descriptors import MAX_WIDTH
from tiepoint.matching.search import knn
from tiepoint.pipelines.collection.store import Store

_WORDS, _AXES = 128, 32  # their product is the longest row that `knn` takes
_TRAINING_IMAGES, _TRAINING_ROWS, _ROUNDS = 256, 32_768, 8
_STRONGEST = 4096
_BYTES_PER_DEVIATION = 32  # which clips at four standard deviations
_SEARCH_ROWS = 8192
_SAVED_TOGETHER = 256


class Vocabulary(NamedTuple):
    """(words, D) centres, and the (D, axes) whitening projection of the residuals from them."""

    words: NDArray[np.uint8]
    axes: NDArray[np.float64]


def similar_images(
    store: Store, ids: Sequence[int], count: int, device: DeviceLike, advance: Callable[[int], None]
) -> NDArray[np.int64]:
    """For each image, the places in `ids` of the `count` most similar, itself too. Each advances by 2."""
    vocabulary = _vocabulary(store, ids, device)
    signed = {image for (image,) in store.sql("SELECT image_id FROM tiepoint_signatures")}
    for start in range(0, len(ids), _SAVED_TOGETHER):
        with store.transaction():
            for image in ids[start : start + _SAVED_TOGETHER]:
                if image not in signed:
                    signature = _signature(_rows(store, image), vocabulary, device)
                    store.sql("INSERT INTO tiepoint_signatures VALUES (?, ?)", (image, signature.tobytes()))
                advance(1)

    def load(start: int) -> NDArray[np.uint8]:
        query = "SELECT signature FROM tiepoint_signatures WHERE image_id = ?"
        blobs = [store.sql(query, (image,))[0][0] for image in ids[start : start + _SEARCH_ROWS]]
        return np.frombuffer(bytearray().join(blobs), np.uint8).reshape(len(blobs), -1)

    found, starts = [], range(0, len(ids), _SEARCH_ROWS)
    for queries in map(load, starts):
        parts = [knn(queries, load(start), count, metric="l2", device=device) for start in starts]
        places = np.hstack([rows + start for (rows, _), start in zip(parts, starts, strict=True)])
        best = np.hstack([distances for _, distances in parts]).argsort(axis=1, kind="stable")[:, :count]
        found.append(np.take_along_axis(places, best, axis=1))
        advance(len(queries))
    return np.vstack(found)


def _rows(store: Store, image: int) -> NDArray[np.uint8]:
    """The strongest descriptors as points under L2. A bit becomes a byte, so that means have a meaning."""
    (features,) = store.features([image])
    rows = np.asarray(features.descriptors)[:_STRONGEST]
    if str(features.metric).startswith("hamming"):
        rows = np.unpackbits(rows[:, : MAX_WIDTH // 8], axis=1) * np.uint8(255)
    elif rows.dtype != np.uint8:
        deviations = np.sqrt(np.square(rows, dtype=np.float64).mean(axis=1, keepdims=True)).clip(1e-30)
        rows = np.rint(128 + _BYTES_PER_DEVIATION * rows / deviations).clip(0, 255).astype(np.uint8)
    return rows if rows.shape[1] >= _AXES else np.pad(rows, [(0, 0), (0, _AXES - rows.shape[1])])


def _vocabulary(store: Store, ids: Sequence[int], device: DeviceLike) -> Vocabulary:
    if stored := store.sql("SELECT words, axes FROM tiepoint_vocabulary"):
        words = np.frombuffer(stored[0][0], np.uint8).reshape(_WORDS, -1).copy()
        return Vocabulary(words, np.frombuffer(stored[0][1], np.float64).reshape(-1, _AXES))
    random = np.random.default_rng(store.settings.seed)
    chosen = random.permutation(ids)[:_TRAINING_IMAGES].tolist()
    share = _TRAINING_ROWS // len(chosen)
    rows = np.vstack([random.permutation(_rows(store, image))[:share] for image in chosen])
    words = rows[np.resize(random.permutation(len(rows)), _WORDS)]
    for _ in range(_ROUNDS):  # k-means; a word that gets no rows stays where it is
        nearest, sums, counts = _assigned(rows, words, device)
        words = np.where(counts, np.rint(sums / counts.clip(1)), words).astype(np.uint8)
    residuals = rows.astype(np.float64) - words[nearest]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(rows))
    axes = axes[:, -_AXES:] / np.sqrt(variances[-_AXES:].clip(1))
    store.sql("INSERT INTO tiepoint_vocabulary VALUES (?, ?)", (words.tobytes(), axes.tobytes()))
    return Vocabulary(words, np.ascontiguousarray(axes))


def _assigned(
    rows: NDArray[np.uint8], words: NDArray[np.uint8], device: DeviceLike
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int64]]:
    """Each row's nearest word, and the (words, D) sums and (words, 1) counts of each word's rows."""
    from scipy.sparse import csc_array

    nearest = knn(rows, words, 1, metric="l2", device=device)[0][:, 0]
    members = csc_array(
        (np.ones(len(rows), np.int32), nearest, np.arange(len(rows) + 1)), (_WORDS, len(rows))
    )
    return nearest, members @ rows, np.bincount(nearest, minlength=_WORDS)[:, None]


def _signature(rows: NDArray[np.uint8], vocabulary: Vocabulary, device: DeviceLike) -> NDArray[np.uint8]:
    _, sums, counts = _assigned(rows, vocabulary.words, device)
    directions = (sums - counts * vocabulary.words) @ vocabulary.axes
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
    values = directions * (_BYTES_PER_DEVIATION / max(np.sqrt(np.mean(directions**2)), 1e-9))
    return np.asarray(np.rint(128 + values).clip(0, 255), np.uint8)
