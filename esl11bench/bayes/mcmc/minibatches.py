"""Cases cut into minibatches, and runs of steps on them."""

import math
from collections.abc import Iterator

import numpy as np

from esl11bench.kernels.hmc.minibatch import STEPS, Division
from esl11bench.kernels.net.batch import Batch

SMALLEST = 64  # cases in a minibatch
MOST_WHITENED = 128  # inputs. Whitening costs as much as the gradient of that many cases
_LARGEST = 256  # unless the weights are so many that a larger one pays
_FEWEST = 48  # minibatches in an epoch, where they are not of the smallest size
_WORK_PER_WEIGHT = 100  # of a step, in the units of `gradient_work`
_WORK_PER_CALL = 2e9  # a few hundredths of a second, so that Ctrl-C and deadlines are heard


def minibatch_size(n_cases: int, n_parameters: int, epoch_work: float) -> int:
    """A power of two that grows with the cases up to a limit."""
    balanced = _WORK_PER_WEIGHT * n_parameters * n_cases / epoch_work  # its gradient costs as much as its step
    size = max(min(n_cases / _FEWEST, _LARGEST), min(balanced, 2 * n_cases / _FEWEST), SMALLEST)
    return 2 ** int(math.log2(size))


class Minibatches:
    """Each is some adjacent blocks of a batch, whose cases must be in no order. An epoch takes them in a random one."""

    def __init__(self, batch: Batch, size: int, epoch_work: float) -> None:
        n_blocks = max(size // batch.block, 1)
        self.count = math.ceil(batch.n_cases / (n_blocks * batch.block))
        self.division = Division(n_blocks, self.count)
        self._steps_per_call = 1 + int(self.count * _WORK_PER_CALL / epoch_work)

    def annealed_steps(self, n_steps: int, rng: np.random.Generator) -> np.ndarray:
        """STEPS without noise, whose rate falls from one to zero along a cosine."""
        steps = np.zeros(n_steps, STEPS)
        epochs = np.tile(np.arange(self.count), (math.ceil(n_steps / self.count), 1))
        steps["minibatch"] = rng.permuted(epochs, axis=1).ravel()[:n_steps]
        steps["rate"] = np.cos(np.linspace(0, np.pi / 2, n_steps, endpoint=False)) ** 2
        return steps

    def pieces(self, n_steps: int, fewest: int = 1) -> Iterator[slice]:
        """Of a run of steps, each of which is short enough for one call of the kernel."""
        length = min(self._steps_per_call, math.ceil(n_steps / fewest))
        return (slice(first, first + length) for first in range(0, n_steps, length))
