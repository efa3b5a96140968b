"""Learns each task's risk from the confidence, the model's label and the words.

A bad ranking costs labels. It never makes a certificate false.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from scipy import sparse
lazy from sklearn.linear_model import LogisticRegression
lazy from threadpoolctl import ThreadpoolController

from blind_policy.words import BUCKETS

type Floats = NDArray[np.float64]
type Rows = NDArray[np.intp]

_STEPS = 12
# The regression has one penalty, so a feature's scale says how freely it is fitted.
_LINE, _STEP, _LABEL, _LABEL_STEP, _WORDS_FOR_ERRORS, _WORDS_FOR_CLASSES = 1.2, 0.25, 0.5, 0.2, 1.7, 4.0


class Ranking:
    def __init__(
        self, labels: Sequence[str], confidences: Sequence[float | None], words: Sequence[bytes]
    ) -> None:
        size = len(labels)
        _, label = np.unique(labels, return_inverse=True)
        given = np.array(confidences, dtype=float)
        ranked = np.sort(given[~np.isnan(given)])
        below, up_to = (np.searchsorted(ranked, given, side) for side in ("left", "right"))
        # By rank, since one model's confidences crowd together near 1 and another's spread out.
        self._doubt = np.where(np.isnan(given), 0.5, 1 - (below + up_to) / max(2 * len(ranked), 1))
        steps = self._doubt[:, None] > np.arange(1, _STEPS) / _STEPS
        shared = np.column_stack([_LINE * (2 * self._doubt - 1), _STEP * (2 * steps - 1), np.isnan(given)])
        per_label = np.column_stack([np.full(size, _LABEL), _LABEL_STEP * (2 * steps[:, 1::3] - 1)])
        width = per_label.shape[1]
        columns = (label[:, None] * width + np.arange(width)).ravel()
        by_label = sparse.csr_array((per_label.ravel(), columns, np.arange(size + 1) * width))

        lengths = np.array([len(own) // 2 for own in words])
        hashes = np.frombuffer(b"".join(words), dtype=np.uint16).astype(np.intp)
        # The same word can make one label likely and another wrong.
        with_label = (hashes + np.repeat(label, lengths) * 65_537) % (4 * BUCKETS)
        self._plain = sparse.hstack([sparse.csr_array(shared), by_label], format="csr")
        self._for_errors = self._with_words(_WORDS_FOR_ERRORS, with_label, lengths)
        self._for_classes = cache(lambda: self._with_words(_WORDS_FOR_CLASSES, hashes, lengths))

    def chances(self, rows: Rows, happened: NDArray[np.bool_], of_class: bool = False) -> Floats:
        """For every task, of an error or of a missed class, from whether that `happened` on `rows`."""
        if min(hits := int(happened.sum()), len(rows) - hits) < 2:
            return np.asarray((hits + 0.5) / (len(rows) + 2) * (0.5 + self._doubt))
        features = self._for_classes() if of_class else self._for_errors
        # More threads make it no quicker, and take the other cores from the servers.
        with _thread_pools().limit(limits=1):
            model = LogisticRegression(tol=1e-3, max_iter=1000).fit(features[rows], happened)
        return np.asarray(model.predict_proba(features)[:, 1])

    def _with_words(self, weight: float, terms: Rows, lengths: Rows) -> Any:
        return sparse.hstack([self._plain, weight * _weighted(terms, lengths)], format="csr")


@cache
def _thread_pools() -> Any:
    """Knows only the libraries that are loaded by now."""
    _ = LogisticRegression
    return ThreadpoolController()


def _weighted(terms: Rows, lengths: Rows) -> Any:
    """Without the terms that only one task has. Rare terms get no extra weight: few labels ever hold them."""
    counts, rows = np.bincount(terms, minlength=1), np.repeat(np.arange(len(lengths)), lengths)
    kept, column = counts[terms] > 1, np.cumsum(counts > 1) - 1
    places = rows[kept], column[terms[kept]]
    return sparse.csr_array((lengths[rows[kept]] ** -0.5, places), (len(lengths), column[-1] + 2))
