"""The matcher's definitions in float64 NumPy, and descriptors to try them on."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import tiepoint as tp
from tiepoint.devices.call import to_host


def rows(count, width=128, seed=0, values=range(256)):
    return np.random.default_rng([count, width, seed]).choice(np.uint8(values), (count, width))


def related_sets(count_a=700, count_b=530):
    """Noisy copies of the same few rows, some more than once, so that every filter has work."""
    random, originals = np.random.default_rng(0), rows(400)

    def copies(count):
        noise = random.normal(size=(count, 128)) * random.choice([0, 5, 20, 80], (count, 1))
        return np.clip(originals[random.integers(400, size=count)] + noise, 0, 255).astype(np.uint8)

    return copies(count_a), copies(count_b)


def features(descriptors, kind="sift", metric="l2"):
    xy = np.random.default_rng(len(descriptors)).random((len(descriptors), 2))
    return tp.Features(xy, descriptors=descriptors, kind=kind, metric=metric)


def true_distances(query, train, metric, allowed=None):
    """(N, M) float64, and inf where a pair is not allowed."""
    if metric.startswith("hamming"):
        changed = query[:, None] ^ train
        changed = changed if metric == "hamming" else (changed | changed >> 1) & 0b01010101
        distances = np.bitwise_count(changed).sum(axis=2, dtype=float)
    else:
        name = {"l2": "euclidean", "l1": "cityblock", "cosine": "cosine"}[metric]
        distances = np.nan_to_num(cdist(query.astype(float), train.astype(float), name), nan=1)
    return distances if allowed is None else np.where(allowed, distances, np.inf)


def nearest(distances, k):
    """What `knn` should give for a matrix of distances."""
    distances = np.pad(distances, [(0, 0), (0, k)], constant_values=np.inf)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(distances, order, 1)
    return np.where(distances < np.inf, order, -1), distances


def is_integer(descriptors, metric):
    return descriptors.dtype == np.uint8 and metric != "cosine"


def tolerance(descriptors, metric):
    """As the manual states it. Squares above 2²⁴ are rounded before their root is taken."""
    if is_integer(descriptors, metric):
        return {"rtol": 2**-23 if metric == "l2" else 0, "atol": 0}
    return {"rtol": 1e-6 * max(1, descriptors.shape[1] / 16), "atol": 1e-6 if metric == "cosine" else 0}


def assert_nearest(found, distances, descriptors, metric):
    """Integers must give the very rows; floats may swap only rows that float32 cannot tell apart."""
    indices, ours = map(to_host, found)
    assert (indices.dtype, ours.dtype) == (np.int64, np.float32)
    true_indices, truth = nearest(distances, indices.shape[1])
    assert_allclose(ours, truth, **tolerance(descriptors, metric))
    if is_integer(descriptors, metric):
        assert_array_equal(indices, true_indices)
    padded = np.pad(distances, [(0, 0), (0, 1)], constant_values=np.inf)
    assert_allclose(np.take_along_axis(padded, indices, 1), truth, **tolerance(descriptors, metric))
    assert_array_equal(indices < 0, true_indices < 0)
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in indices)


def assert_knn(query, train, k, metric, device, allowed=None):
    found = tp.knn(query, train, k, metric=metric, allowed=allowed, device=device)
    assert found[0].shape == (len(query), k)
    assert_nearest(found, true_distances(query, train, metric, allowed), query, metric)


def true_pairs(distances, ratio=0.8, mutual=True, lone_ratio=1):
    """The pairs that `match` should give for a matrix of distances."""
    indices, two = nearest(distances, 2)
    partners, (best, second) = indices[:, 0], two.T.astype(np.float32)
    with np.errstate(invalid="ignore"):
        ratios = np.where(second < np.inf, np.nan_to_num(best / second, nan=1), np.float32(lone_ratio))
    keep = (partners >= 0) & (ratios < (ratio or np.inf))
    if mutual and keep.any():
        keep &= distances.argmin(axis=0)[partners] == np.arange(len(distances))
    return np.stack([np.flatnonzero(keep), partners[keep]], axis=1)
