"""Rows of the kernel matrix, computed in blocks and kept for as long as there is room."""

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.digits.machines.jitter import Jitter, shifted
from esl11bench.digits.machines.similarity import Similarity, squared_lengths
from esl11bench.kernels.digits.smo import Cache
from esl11bench.kernels.net.frame import aligned_zeros
from esl11bench.kernels.simd.matrices import padded
from esl11bench.training.magnitudes import LARGEST_IN_KERNELS, refuse_huge

_BATCH = 256  # rows enough to keep BLAS near its peak, and few enough that most turn out to be support vectors
_FEWEST_SLOTS = 8
_FLOATS_IN_A_MEGABYTE = 2**18


def set_aside(n_points: int, jitter: Jitter, megabytes: float) -> np.ndarray:
    """Allocate the cache for the kernel rows of `n_points` points, within `megabytes`."""
    slot_size = len(jitter.offsets) * padded(n_points)
    allowed = max(int(megabytes * _FLOATS_IN_A_MEGABYTE), _FEWEST_SLOTS * slot_size)
    return aligned_zeros(min(allowed, n_points * slot_size))


class KernelRows:
    """A point's slot holds its similarity to every point, at every offset. The longest unused slot is the next to go.

    Rows do not depend on labels, so the machines of all classes can share them.
    """

    def __init__(self, points: np.ndarray, similarity: Similarity, jitter: Jitter, room: np.ndarray) -> None:
        self.n_points = len(points)
        self.now = 0
        self._points = points
        self._squares = squared_lengths(points)
        self._similarity = similarity
        self._jitter = jitter
        self._dots = np.empty((min(2 * _BATCH, self.n_points), self.n_points), np.float32)

        stride = padded(self.n_points)
        diagonal = similarity.diagonal(self._squares)
        refuse_huge(diagonal, "The kernel matrix", LARGEST_IN_KERNELS, "Lower gamma or the degree.")
        slot_size = len(jitter.offsets) * stride
        n_slots = min(len(room) // slot_size, self.n_points)
        self.batch_size = min(_BATCH, max(n_slots // 2, 2))
        self._owners = np.full(n_slots, -1)
        self.cache = Cache(
            table=room[: n_slots * slot_size].reshape(n_slots, -1, stride),
            slots=np.full(stride, -1),
            last_used=np.full(n_slots, -1),
            offsets=jitter.offset_of_pairs,
            diagonal=np.pad(diagonal, (0, stride - self.n_points)).astype(np.float32),
        )

    def _block(self, points: np.ndarray | slice, offset: int) -> np.ndarray:
        moved = shifted(self._points[points], self._jitter.shape, self._jitter.offsets[offset])
        dots = np.matmul(moved, self._points.T, out=self._dots[: len(moved)])
        return self._similarity.of_dots(dots, self._squares[points], self._squares)

    def fetch(self, points: np.ndarray) -> None:
        """Have these distinct points' rows in the cache."""
        table, slots, last_used, *_ = self.cache
        self.now += 1
        is_held = slots[points] >= 0
        last_used[slots[points[is_held]]] = self.now
        missing = points[~is_held]
        if not len(missing):
            return
        freed = np.argsort(last_used, kind="stable")[: len(missing)]
        evicted = self._owners[freed]
        slots[evicted[evicted >= 0]] = -1
        slots[missing] = freed
        self._owners[freed] = missing
        last_used[freed] = self.now
        for offset in range(table.shape[1]):
            table[freed, offset, : self.n_points] = self._block(missing, offset)

    def fetch_all_if_they_fit(self) -> None:
        """At half the cost of `fetch`, since opposite offsets' matrices are each other's transposes."""
        table = self.cache.table[:, :, : self.n_points]
        n_slots, n_offsets, _ = table.shape
        if n_slots < self.n_points:
            return
        self._owners[:] = np.arange(n_slots)
        self.cache.slots[:n_slots] = self._owners
        middle = n_offsets // 2
        for offset in range(middle + 1):
            for points in gen_batches(self.n_points, 2 * _BATCH):
                block = self._block(points, offset)
                table[points, offset] = block
                if offset != middle:
                    table[:, -1 - offset, points] = block.T
