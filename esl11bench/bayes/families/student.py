"""A number whose warped score is the net's output plus Student or Gaussian noise."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from esl11bench.bayes.families.base import Likelihood, Loss, NumericFamily, Targets
from esl11bench.bayes.families.mixture import WarpedMixture
from esl11bench.bayes.families.outliers import without_outliers
from esl11bench.bayes.families.ties import Cells, Ties, find_ties
from esl11bench.bayes.families.warp import Warp, design_warp, interpolated, places
from esl11bench.bayes.priors import GroupPrior
from esl11bench.kernels.families import KINDS
from esl11bench.kernels.families.student import LARGEST_LOG_FACTOR
from esl11bench.kernels.hmc import noise
from esl11bench.kernels.hmc.noise import CENTRE, FIRST_COEFFICIENT, FREEDOM, PRECISION, SKEW
from esl11bench.pickling import stored
from esl11bench.training.magnitudes import (
    LARGEST_DOUBLE,
    LARGEST_IN_KERNELS,
    binary_units,
    refuse_beyond_float32,
    refuse_huge,
)


class NoiseSettings(NamedTuple):
    """Sizes are those of the score, whose deviation is about one."""

    freedom_range: tuple[float, float] = 4.0, 64.0  # with heavier tails, a net fits some rows and gives up the rest
    most_skew: float = 0.8  # one side is then nine times as steep as the other. More would stall the sampler
    most_coefficient: float = 20.0  # of the warp, which keeps its slopes finite
    least_scale: float = 1e-3  # below it float32 and the sampler's steps give out
    least_cell_share: float = 0.1  # of a typical cell. Less noise would change few probabilities, and slow the chain
    linear_from: float = 2.0  # the log factor beyond which the noise grows linearly, so that far rows stay sensible
    least_warp_gain: float = 0.3  # in log likelihood for each case. Less is as well had from a noise that varies
    n_in_turn: int = 3  # of the parameters beside the precision, that an iteration updates
    n_start_sweeps: int = 6  # of the parameters, each time that the start refines the warp,
    n_start_cases: int = 1000  # on at most so many cases


SETTINGS = NoiseSettings()


@stored("warped student")
@dataclass(frozen=True)
class Student(NumericFamily):
    """The noise's squared scale is  factor^2 / precision + least_variance,  where a second output sets the factor.

    Its own parameters are the precision, the degrees of freedom, the skew and the warp's coefficients.
    """

    prior: GroupPrior  # of the precision
    warp: Warp
    ties: Ties
    is_heavy_tailed: bool  # or else Gaussian
    is_varying: bool  # or else there is no second output
    least_variance: float
    typical_range: tuple[float, float] = (-math.inf, math.inf)  # of the targets, without outliers
    warp_prior: GroupPrior | None = None
    skew_prior: GroupPrior | None = None  # or else the noise is symmetric
    linear_from: float = SETTINGS.linear_from

    @property
    def n_outputs(self) -> int:
        return 2 if self.is_varying else 1

    @property
    def has_noise_output(self) -> bool:
        return self.is_varying

    @property
    def loss_kind(self) -> int:
        return KINDS["student"]

    def first_parameters(self) -> np.ndarray:
        nearly_gaussian = 0.9 * SETTINGS.freedom_range[1] if self.is_heavy_tailed else math.inf
        return np.concatenate([[1.0, nearly_gaussian, 0.0], np.zeros(len(self.warp.scales))])

    def named_parameters(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        """The noise's scale is in the target's units, as if the warp were straight."""
        unit = np.ptp(self.warp.knots) / np.ptp(self.warp.at_knots(np.zeros(len(self.warp.scales))))
        named = {"noise_scale": parameters[..., PRECISION] ** -0.5 * unit}
        if self.is_heavy_tailed:
            named["noise_freedom"] = parameters[..., FREEDOM]
        if self.skew_prior:
            named["noise_skew"] = parameters[..., SKEW]
        if len(self.warp.scales):
            named["warp_coefficient"] = parameters[..., FIRST_COEFFICIENT:]
        return named

    def squared_factors(self, outputs: np.ndarray) -> np.ndarray:
        if not self.is_varying:
            return np.ones_like(outputs[..., 0])
        beyond = (outputs[..., 1] - self.linear_from).clip(0)
        within = np.minimum(outputs[..., 1], self.linear_from).clip(-LARGEST_LOG_FACTOR, LARGEST_LOG_FACTOR)
        return np.square(np.exp(within) * (1 + beyond))

    def training_cells(self, y: np.ndarray) -> Cells:
        """A warp that is learned would bend to reach the outliers, so it knows only which side they are on."""
        cells = self.ties.cells(y)
        if len(self.warp.scales):
            typical = y.clip(*self.typical_range)
            is_outlier = y != typical
            cells.starts[is_outlier] = typical[is_outlier]
            cells.ends[is_outlier] = np.sign(y - typical)[is_outlier] * np.inf
        return cells

    def likelihood(self, y: np.ndarray, weights: np.ndarray) -> "StudentLikelihood":
        return StudentLikelihood(self, y, weights)

    def predictive(self, outputs: np.ndarray, parameters: np.ndarray, added_variance: np.ndarray) -> WarpedMixture:
        outputs = outputs.astype(float)
        variances = self.squared_factors(outputs) / parameters[:, PRECISION, None] + self.least_variance
        scales = np.sqrt(variances + added_variance)
        knots, at_knots = self.warp.with_tails(parameters[:, FIRST_COEFFICIENT:])
        freedoms, skews = parameters[:, FREEDOM], parameters[:, SKEW]
        return WarpedMixture(outputs[..., 0], scales, freedoms, skews, knots, at_knots, self.ties)

    def scores(self, y: np.ndarray, parameters: np.ndarray, centres: np.ndarray | None = None) -> np.ndarray:
        """Outliers are clipped, as least squares would chase them. A target at a bound gets its expected score."""
        at_knots = self.warp.at_knots(parameters[FIRST_COEFFICIENT:])
        cells = self.ties.cells(y)
        is_censored = np.isinf(cells.ends)
        scores = interpolated(
            np.where(is_censored, cells.starts, y.clip(*self.typical_range)), self.warp.knots, at_knots
        )
        if centres is not None:
            scale = math.sqrt(1 / parameters[PRECISION] + self.least_variance)
            sides = np.sign(cells.ends[is_censored])
            gaps = sides * (scores - centres)[is_censored] / scale
            hazards = np.exp(-(gaps**2) / 2 - log_ndtr(-gaps)) / math.sqrt(2 * math.pi)
            scores[is_censored] = centres[is_censored] + sides * scale * hazards
        return scores

    def refined(
        self, y: np.ndarray, weights: np.ndarray, parameters: np.ndarray, centres: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Warp both the targets and their fitted values (Carroll and Ruppert 1984).

        Given the net, a warp can hardly move where the noise is small. With the fitted values moving too, it goes
        straight to where the noise is most nearly symmetric and of one size. If that gains little, the chain starts
        from a straight line instead.
        """
        fitted = interpolated(centres, self.warp.at_knots(parameters[FIRST_COEFFICIENT:]), self.warp.knots)
        some = rng.permutation(len(y))[: SETTINGS.n_start_cases]
        likelihood = StudentLikelihood(self, y[some], weights[some], fitted[some])
        warped = likelihood.sweep(parameters, rng, n_sweeps=SETTINGS.n_start_sweeps)
        straight = np.where(np.arange(len(warped)) < FIRST_COEFFICIENT, warped, 0)
        straight = likelihood.sweep(straight, rng, n_sweeps=SETTINGS.n_start_sweeps, moves_warp=False)

        def moved_centres(parameters: np.ndarray) -> np.ndarray:
            return interpolated(fitted, self.warp.knots, self.warp.at_knots(parameters[FIRST_COEFFICIENT:]))

        def log_likelihood(parameters: np.ndarray) -> float:
            outputs = np.column_stack([moved_centres(parameters)[some], np.zeros(len(some))])
            [log_densities] = self.predictive(outputs[None], parameters[None], np.zeros(1)).log_densities(y[some])
            return float(np.average(log_densities, weights=weights[some]))

        gain = log_likelihood(warped) - log_likelihood(straight)
        chosen = warped if gain > SETTINGS.least_warp_gain else straight
        return chosen, self.scores(y, chosen, moved_centres(chosen))


def _noise_prior(family: Student) -> noise.NoisePrior:
    unused = GroupPrior(1.0)
    skew, warp = family.skew_prior or unused, family.warp_prior or unused
    n_coefficients = len(family.warp.scales)
    return noise.NoisePrior(
        family.prior.shape / 2,
        family.prior.shape / 2 * family.prior.scale**2,
        float(family.least_variance),
        *SETTINGS.freedom_range,
        scales=np.append(skew.scale, warp.scale * family.warp.scales),
        freedoms=np.array([skew.shape] + [warp.shape] * n_coefficients, float),
        limits=np.array([SETTINGS.most_skew] + [SETTINGS.most_coefficient] * n_coefficients),
    )


class StudentLikelihood(Likelihood):
    """With `fitted` values, in the target's units, those are the centres, and they move with the warp."""

    def __init__(self, family: Student, y: np.ndarray, weights: np.ndarray, fitted: np.ndarray | None = None) -> None:
        self._family = family
        warp = family.warp
        cells = family.training_cells(y)
        ends = [cells.starts, cells.ends] if fitted is None else [cells.starts, cells.ends, fitted]
        segments, fractions = places(warp.knots, np.array(ends))
        factors = np.ones(len(y), np.float32)
        scores = np.zeros((3, len(y)), np.float32)
        self.observed = noise.Observations(segments, fractions, weights.astype(np.float32), factors, scores)
        is_exact = cells.starts == cells.ends
        exact_weights = np.bincount(segments[0], weights * is_exact, len(warp.widths))
        # The arrays are copied, since those of a memory-mapped model would compile afresh.
        basis = np.array(warp.basis, float, order="C")
        self.knots = noise.Knots(warp.widths, basis, np.array(warp.shares), exact_weights, np.empty(len(warp.knots)))
        self._log_widths = exact_weights @ np.log(np.diff(warp.knots)) + weights @ np.log(cells.widths)
        self.prior = _noise_prior(family)
        is_sampled = [True, family.is_heavy_tailed, bool(family.skew_prior)] + [True] * len(warp.scales)
        self._slice_widths = 6 / math.sqrt(weights.sum()) * np.array(is_sampled)
        self._slice_widths[FREEDOM] = min(10 * self._slice_widths[FREEDOM], 3)

    def loss(self, parameters: np.ndarray) -> Loss:
        family = self._family
        log_jacobian = noise.apply_warp(parameters, self.observed, self.knots)
        precision, freedom, skew = parameters[:FIRST_COEFFICIENT]
        log_peak = noise.log_peak(freedom)
        constants = precision**-0.5, 1 / freedom, skew, log_peak, family.least_variance, family.linear_from
        curvature = 1 / (1 / precision + family.least_variance) / (1 - skew**2)
        return Loss(self.observed.scores[:CENTRE].T, curvature, constants, log_jacobian - self._log_widths)

    def draw_parameters(self, parameters: np.ndarray, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.observed.scores[CENTRE] = outputs[:, 0]
        self.observed.factors[:] = self._family.squared_factors(outputs)
        # The precision matters most to the weights. The others take turns, as each update costs about a gradient.
        others = 1 + np.flatnonzero(self._slice_widths[1:])
        widths = self._slice_widths.copy()
        widths[rng.permutation(others)[SETTINGS.n_in_turn :]] = 0
        parameters = np.array(parameters)
        noise.draw_noise(parameters, widths, self.observed, self.knots, self.prior, rng)
        return parameters

    def sweep(
        self, parameters: np.ndarray, rng: np.random.Generator, *, n_sweeps: int = 1, moves_warp: bool = True
    ) -> np.ndarray:
        """Each sweep makes one slice update of each parameter."""
        parameters = np.array(parameters)
        widths = self._slice_widths.copy()
        widths[FIRST_COEFFICIENT:] *= moves_warp
        for _ in range(n_sweeps):
            noise.draw_noise(parameters, widths, self.observed, self.knots, self.prior, rng)
        return parameters


def _standardising(typical: np.ndarray) -> Warp:
    [unit] = binary_units(np.abs(typical).max(keepdims=True))  # in which squares neither overflow nor vanish
    centre, scale = unit * np.mean(typical / unit), unit * np.std(typical / unit)
    return Warp.straight(centre, scale if centre + scale / 64 > centre else abs(centre) or 1.0)


def family_for(targets: Targets) -> Student:
    y = targets.y
    refuse_huge(y, "y", LARGEST_DOUBLE, "Rescale it.")
    is_heavy_tailed = targets.noise in ("auto", "student")
    typical = without_outliers(targets.inputs, y) if is_heavy_tailed else y
    ties = find_ties(y, targets.counts, targets.bounds)
    prior = targets.prior
    if targets.is_scaled:
        warp = (prior.warp and design_warp(typical, targets.weights, ties)) or _standardising(typical)
    else:
        refuse_beyond_float32(y, "y", 'Rescale it, or use scaling="auto".')
        warp = Warp.straight(0.0, 1.0)

    straight = warp.at_knots(np.zeros(len(warp.scales)))
    refuse_huge(
        interpolated(y, warp.knots, straight), "y, as scaled,", LARGEST_IN_KERNELS, "Some targets dwarf the rest."
    )
    cells = ties.cells(y)
    typical_cell = (
        np.median(np.where(cells.starts == cells.ends, 0, cells.widths)) * np.ptp(straight) / np.ptp(warp.knots)
    )
    return Student(
        prior.noise,
        warp,
        ties,
        is_heavy_tailed=is_heavy_tailed,
        is_varying=targets.noise in ("auto", "varying"),
        least_variance=max(SETTINGS.least_cell_share * typical_cell, SETTINGS.least_scale) ** 2,
        typical_range=(float(typical.min()), float(typical.max())),
        warp_prior=prior.warp,
        skew_prior=prior.noise_skew if targets.noise == "auto" else None,
        linear_from=SETTINGS.linear_from,
    )
