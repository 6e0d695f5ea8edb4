"""A hierarchical prior as a list of named groups.

G(a, m) is a Gamma with shape a/2 and mean m. A group has a precision t ~ G(a, 1/W^2), and its parameters are
N(0, 1/t). That Gamma may be cut off below a least precision.
A group may instead be split by input, and then the weights out of input i have their own t_i ~ G(a1, t).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from esl11bench.kernels.hmc.precisions import Hierarchy
from esl11bench.pickling import register, stored


@stored("group")
@dataclass(frozen=True)
class Group:
    name: str
    parameters: np.ndarray  # their positions
    feeds: int  # the layer, among those with weights, to whose sums they add; or FEEDS_NOISE
    width_squared: float  # W^2
    shape: float  # a
    input_shape: float | None = None  # a1
    inputs: np.ndarray | None = None  # with a1: each parameter's input, counted from zero
    fixed: np.ndarray | None = None  # the values of parameters that are not sampled
    least_precision: float = 0.0


class Prior:
    """Every parameter is in one group.

    A vector of precisions holds those of the groups, in order, and then those of the split groups' inputs.
    """

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = list(groups)
        self.names = [group.name for group in groups]
        self.n_groups = len(groups)
        self.widths_squared = np.array([group.width_squared for group in groups], float)
        self.least_precisions = np.array([group.least_precision for group in groups])
        self.sizes = np.array([len(group.parameters) for group in groups])
        self.group_labels = np.empty(self.sizes.sum(), np.int32)
        self.precision_labels = np.empty_like(self.group_labels)
        owners = list(range(len(groups)))
        shapes = [group.shape for group in groups]
        for index, group in enumerate(groups):
            self.group_labels[group.parameters] = index
            self.precision_labels[group.parameters] = index
            if group.inputs is not None and group.input_shape:
                n_inputs = group.inputs.max() + 1
                self.precision_labels[group.parameters] = len(owners) + group.inputs
                owners += [index] * n_inputs
                shapes += [group.input_shape] * n_inputs
        self.owners = np.array(owners)  # the group of each precision
        self.shapes = np.array(shapes, float)
        self.is_fixed = np.array([group.fixed is not None for group in groups])

    def index(self, name: str) -> int:
        return self.names.index(name)

    def expected_precisions(self) -> np.ndarray:
        return 1 / self.widths_squared[self.owners]

    def hierarchy(self) -> Hierarchy:
        """For the kernels, and so with arrays of its own: a memory-mapped model's would compile afresh."""
        n_inputs = np.bincount(self.owners[self.n_groups :], minlength=self.n_groups)
        return Hierarchy(
            widths_squared=np.array(self.widths_squared),
            least_precisions=np.array(self.least_precisions, float),
            input_bounds=np.cumsum([self.n_groups, *n_inputs]),
            shapes=np.array(self.shapes),
            counts=np.bincount(self.precision_labels, minlength=len(self.owners)).astype(float),
            owners=np.array(self.owners),
            group_labels=np.array(self.group_labels),
            precision_labels=np.array(self.precision_labels),
        )


register("prior", Prior, lambda prior: {"groups": prior.groups}, Prior)
