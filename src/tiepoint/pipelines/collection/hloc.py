"""hloc's files. HDF5 does not survive an interrupted write, so they are made from the store at the end."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.features.record import Features
from tiepoint.files import written_atomically
from tiepoint.pipelines.collection import refined
from tiepoint.pipelines.collection.colmap import SIFT_KINDS
from tiepoint.pipelines.collection.photos import enlargement
from tiepoint.pipelines.collection.settings import require
from tiepoint.pipelines.collection.store import Store, write_error

FEATURES = "feats-tiepoint.h5"
MATCHES = "matches-tiepoint.h5"
PAIRS = "pairs-tiepoint.txt"
STORE = "tiepoint.db"

_SIFT_NORM = 512


def prepare(folder: Path, names: Iterable[str]) -> None:
    """Fail now, and not after hours of matching, if the files cannot be written."""
    require("h5py", "hloc")
    keys: dict[str, str] = {}
    for name in names:
        if (other := keys.setdefault(_key(name), name)) != name:
            raise InputError(f"hloc cannot tell {other} from {name}, since it writes / as -; rename one")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error


def export(store: Store, folder: Path, advance: Callable[[int], None]) -> None:
    """Write the features, and the matches and the list of the verified pairs. Each advances by one."""
    with _new_file(folder / FEATURES) as file:
        for name, image in store.images.items():
            (features,), scales = store.features([image.id]), enlargement(image.shape, image.shrunk)
            group = file.create_group(name)
            xy = refined.positions(store, image.id)
            group["keypoints"] = ((xy + 0.5) * scales - 0.5).astype(np.float32)
            group["keypoints"].attrs["uncertainty"] = scales.mean()
            group["descriptors"] = _unit_columns(features)
            group["scores"] = features.response
            group["scales"] = (features.size / 2 * scales.mean()).astype(np.float32)
            group["oris"] = features.angle
            group["image_size"] = image.shape[::-1]
            advance(1)
    names = {image.id: name for name, image in store.images.items()}
    with written_atomically(folder / PAIRS) as pairs, _new_file(folder / MATCHES) as file:
        for a, b, rows, ratios in store.matches():
            count_a, count_b = (store.images[names[one]].features for one in (a, b))
            partners = np.full(count_a, -1, np.int16 if count_b <= 1 << 15 else np.int32)
            scores = np.zeros(count_a, np.float16)
            partners[rows[:, 0]], scores[rows[:, 0]] = rows[:, 1], 1 - ratios
            group = file.create_group(f"{_key(names[a])}/{_key(names[b])}")
            group["matches0"], group["matching_scores0"] = partners, scores
            pairs.write(f"{_quoted(names[a])} {_quoted(names[b])}\n".encode())
            advance(1)


@contextmanager
def _new_file(path: Path) -> Iterator[Any]:
    """As `written_atomically`, but HDF5 reads what it writes. The next run reclaims what a kill leaves."""
    import h5py

    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w+b") as raw:
            with h5py.File(raw, "w") as file:
                yield file
            raw.flush()
            os.fsync(raw.fileno())
        partial.replace(path)
    except OSError as error:
        raise write_error(path, error) from error
    finally:
        partial.unlink(missing_ok=True)


def _key(name: str) -> str:
    return name.replace("/", "-")


def _quoted(name: str) -> str:
    return name if len(name.split()) == 1 else f'"{name}"'


def _unit_columns(features: Features) -> NDArray[np.float16]:
    """(D, N) descriptors of about unit length, which hloc compares by dot product. A bit becomes ±1."""
    values = np.asarray(features.descriptors)
    table = np.arange(256) / _SIFT_NORM
    if str(features.metric).startswith("hamming"):
        values = np.unpackbits(values, axis=1)
        table = np.array([-1, 1]) / np.sqrt(values.shape[1])
    elif values.dtype != np.uint8 or features.kind not in SIFT_KINDS:
        lengths = np.linalg.norm(values.astype(np.float64), axis=1).clip(1e-30)
        return np.ascontiguousarray(values.T / lengths, np.float16)
    return table.astype(np.float16).take(np.ascontiguousarray(values.T))
