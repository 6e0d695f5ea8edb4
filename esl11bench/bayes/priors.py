"""The priors that a user can ask for."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import NamedTuple

from esl11bench.errors import InputError
from esl11bench.pickling import stored


@stored("group prior")
@dataclass(frozen=True)
class GroupPrior:
    """The prior of a group of weights, which are normal with a scale that is learned with them.

    The precision, one over the squared scale, has a Gamma prior.

    Parameters
    ----------
    scale : float
        Where the group's scale is expected, before it shrinks with the number of inputs to a unit.
    shape : float
        How firmly, as a number of weights already seen. 1 leaves the scale to the data, and 100 all but fixes it.
    input_shape : float, optional
        Gives each input a scale of its own, held this firmly to the group's: automatic relevance determination.
    largest_scale : float, optional
        A bound on the group's scale, in the units of `scale`.

    Examples
    --------
    >>> GroupPrior(0.5, shape=2, input_shape=1)
    GroupPrior(scale=0.5, shape=2, input_shape=1, largest_scale=None)
    """

    scale: float
    shape: float = 2.0
    input_shape: float | None = None
    largest_scale: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise InputError(f"A GroupPrior's {field.name} must be a positive number, not {value!r}")
        if self.largest_scale is not None and self.largest_scale <= self.scale:
            raise InputError("A GroupPrior's largest_scale must be above its scale")


@stored("net prior")
@dataclass(frozen=True, kw_only=True)
class NetPrior:
    """A Bayesian net's prior, group by group. The defaults are those of `prior="auto"`.

    Parameters
    ----------
    inputs : GroupPrior
        The weights from the inputs to the first layer.
    hidden, outputs : GroupPrior
        The weights into each later hidden layer, and into the outputs.
    biases : GroupPrior
        Each layer's biases.
    direct : GroupPrior or None
        Links from the inputs straight to the outputs. None leaves them out.
    steps : GroupPrior or None
        The weights out of thresholds in single inputs. None leaves them out, and the `leaves` too, which are steps
        in several inputs.
    curves : GroupPrior or None
        The weights out of the basis functions with which the net can curve single inputs. None leaves them out,
        and with them a regressor's uncertainty about trends beyond the training range.
    levels : GroupPrior or None
        The weights that each category of over 16 levels looks up. None gives its 256 commonest levels a column each.
    leaves : GroupPrior or None
        The weights out of the mean targets of a forest's leaves, on a table with detail that the net would
        miss. None leaves them out.
    constructed : bool
        Whether formulas of two numbers, and the mean targets of levels and their combinations, are further inputs
        where the training rows show them to be of use.
    ridge : bool
        Whether a classifier's direct links, on a wide table, are centred on a ridge classifier instead of zero.
    calibrated : bool
        Whether a classifier's draws are corrected for classes that can be separated, by averaging their logits
        and by a floor under the probabilities. False gives the plain posterior.
    noise : GroupPrior
        The size of a regressor's noise, on the standardised target.
    noise_variation, noise_direct : GroupPrior
        The weights into the log of the noise's size, where that varies: from the last hidden layer, and straight
        from the inputs.
    noise_skew : GroupPrior or None
        The skew of the noise under `noise="auto"`. It is Student's, with `shape` degrees of freedom. None leaves the
        noise symmetric.
    warp : GroupPrior or None
        The coefficients of the monotone map from a regressor's target to the net's score. Each is Student's, with
        `shape` degrees of freedom, and zero leaves the map straight. None always leaves it straight.

    Examples
    --------
    >>> NetPrior(steps=None, outputs=GroupPrior(3.0, shape=100)).outputs.scale
    3.0
    """

    inputs: GroupPrior = GroupPrior(1.0, 1, 1)
    hidden: GroupPrior = GroupPrior(1.5, 100)
    outputs: GroupPrior = GroupPrior(1.5, 1, largest_scale=15.0)
    biases: GroupPrior = GroupPrior(0.5, 2)
    direct: GroupPrior | None = GroupPrior(0.5, 1, 1)
    steps: GroupPrior | None = GroupPrior(0.2, 1, 1)
    curves: GroupPrior | None = GroupPrior(0.3, 1, 1)
    levels: GroupPrior | None = GroupPrior(0.5, 1)
    leaves: GroupPrior | None = GroupPrior(0.5, 1, 1)
    constructed: bool = True
    ridge: bool = True
    calibrated: bool = True
    noise: GroupPrior = GroupPrior(0.05, 0.2)
    noise_variation: GroupPrior = GroupPrior(0.1, 1, largest_scale=0.3)
    noise_direct: GroupPrior = GroupPrior(0.1, 1, 1)
    noise_skew: GroupPrior | None = GroupPrior(0.03, 1)
    warp: GroupPrior | None = GroupPrior(0.05, 1)

    def __post_init__(self) -> None:
        for field in fields(self):
            part = getattr(self, field.name)
            if field.type is bool or (
                part is None and field.name in ("direct", "steps", "curves", "levels", "leaves", "noise_skew", "warp")
            ):
                continue
            if not isinstance(part, GroupPrior):
                raise InputError(f"A NetPrior's {field.name} must be a GroupPrior, not {part!r}")
            if part.input_shape and field.name not in ("inputs", "direct", "steps", "curves", "leaves", "noise_direct"):
                raise InputError(f"input_shape is for weights out of the inputs, so not for a NetPrior's {field.name}")
            if part.largest_scale and field.name in ("noise", "noise_skew", "warp"):
                raise InputError(f"largest_scale is for weights, so not for a NetPrior's {field.name}")


def has_relevances(prior: NetPrior) -> bool:
    return any(part.input_shape for part in (prior.inputs, prior.direct) if part)


def with_relevances(prior: NetPrior) -> NetPrior:
    return replace(prior, inputs=replace(prior.inputs, input_shape=prior.inputs.input_shape or 1.0))


def without_relevances(prior: NetPrior) -> NetPrior:
    direct = prior.direct and replace(prior.direct, input_shape=None)
    noise_direct = replace(prior.noise_direct, input_shape=None)
    return replace(prior, inputs=replace(prior.inputs, input_shape=None), direct=direct, noise_direct=noise_direct)


# Neal's (1996), but the later layers' scales are held close: they trade off against the first layer's with little
# effect on predictions, and chains cross that ridge slowly.
CLASSIC_CLASSIFIER = NetPrior(
    inputs=GroupPrior(0.5, 2),
    hidden=GroupPrior(2.0, 100),
    outputs=GroupPrior(6.0, 100),
    biases=GroupPrior(0.5, 2),
    direct=None,
    steps=None,
    curves=None,
    levels=None,
    leaves=None,
    constructed=False,
    ridge=False,
    calibrated=False,
    noise=GroupPrior(0.05, 1),
    warp=None,
)
# A standardised target spans less than a logit.
CLASSIC_REGRESSOR = replace(CLASSIC_CLASSIFIER, hidden=GroupPrior(1.0, 100), outputs=GroupPrior(3.0, 100))


class Defaults(NamedTuple):
    """A prior, and the choices that go with it unless the user makes them."""

    prior: NetPrior
    noise: str = "auto"
    widens: bool = True  # whether the hidden layers grow with the cases and the classes
    compresses_tails: bool = True  # of the inputs
    n_start_epochs: int = 120  # of descent, before sampling. A prior with many terms needs more of them
    many_cases: int = 10_000  # from which the net may be wider, and the sampler takes minibatches


_PLAIN = Defaults(CLASSIC_CLASSIFIER, noise="gaussian", widens=False, compresses_tails=False, n_start_epochs=30)
FOR_CLASSIFIERS = {"auto": Defaults(NetPrior()), "classic": _PLAIN}
# A number's start is tuned on held-out cases, which leaves less for the sampler to do.
FOR_REGRESSORS = {"auto": Defaults(NetPrior(), many_cases=5_000), "classic": _PLAIN._replace(prior=CLASSIC_REGRESSOR)}
