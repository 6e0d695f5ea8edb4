"""AdaBoost.MH with products of stumps.

A weight belongs to a row and a class, and carries the sign of its label. A product's edge for a class is then the sum
of the weights times the product's signs, and its vote is the sign of that edge. Searches hold a row's classes in the
lanes of one vector, so adding a row to a histogram is one addition. Passes over all the rows have rows in the lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.jit.compiler import helper, unrolled_kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.matrices import fill, padded
from esl11bench.kernels.simd.pointers import Pointer, address, flush_denormals, restore_denormals
from esl11bench.kernels.simd.vectors import absolute, fma, if_less, load, precise_total, splat, store, total

BINS = 32
GROUP = 8  # histograms filled together, so that no addition waits for the last one to the same bin
_LEAST_GROWTH = 1.0001  # of an edge; less may be rounding
_LARGEST_EDGE = 1 - 1e-6  # a perfect product would have an infinite coefficient
_LEAST_BIN = 1e-36


class Features(NamedTuple):
    """Weighted sums of a table's lines. Both are shaped (feature, term), and unused terms come last, with weight 0."""

    lines: np.ndarray
    weights: np.ndarray


class Products(NamedTuple):
    """A stump is -1 below its threshold, and otherwise 1."""

    features: Features  # of each round's factors in turn
    thresholds: np.ndarray  # (round, factor)
    votes: np.ndarray  # (round, score), times the round's coefficient


class Sample(NamedTuple):
    rows: np.ndarray  # padded to whole vectors
    factors: np.ndarray  # of their weights; 0 in the padding


class Pool(NamedTuple):
    features: Features
    codes: np.ndarray  # (feature, sampled row): the bin of each value
    thresholds: np.ndarray  # (feature, bin): where each bin starts


class Scratch(NamedTuple):
    values: np.ndarray  # (padded row,)
    signs: np.ndarray  # (padded row,)
    sampled_weights: np.ndarray  # (vector of scores, sampled row, lane)
    histograms: np.ndarray  # (GROUP, BINS, lane)
    edges: np.ndarray  # (GROUP, BINS)


@helper
def _evaluate(values: Pointer, table: np.ndarray, features: Features, feature: int) -> None:
    stride = table.shape[1]
    n_terms = features.lines.shape[1]
    lines = address(features.lines) + feature * n_terms
    weights = address(features.weights) + feature * n_terms
    while n_terms > 1 and weights[n_terms - 1] == 0:
        n_terms -= 1
    for at in range(0, stride, LANES):
        value = splat(0.0)
        for term in range(n_terms):
            value = fma(load(address(table), lines[term] * stride + at), weights[term], value)
        store(values, at, value)


@helper
def _multiply_by_stump(
    signs: Pointer, table: np.ndarray, features: Features, feature: int, threshold: float, values: Pointer
) -> None:
    if threshold == -np.inf:
        return
    _evaluate(values, table, features, feature)
    for at in range(0, table.shape[1], LANES):
        sign = load(signs, at)
        store(signs, at, if_less(load(values, at), threshold, -sign, sign))


@unrolled_kernel
def product_signs(
    signs: np.ndarray, table: np.ndarray, features: Features, thresholds: np.ndarray, values: np.ndarray
) -> None:
    """`signs` is shaped (round, padded row), and `values` is scratch for one round."""
    n_rounds, n_factors = thresholds.shape
    stride = table.shape[1]
    for step in range(n_rounds):
        own_signs = address(signs) + step * stride
        fill(own_signs, stride, 1.0)
        for factor in range(n_factors):
            feature = step * n_factors + factor
            _multiply_by_stump(own_signs, table, features, feature, thresholds[step, factor], address(values))


@helper
def _extremes(values: Pointer, count: int, lanes: Pointer) -> tuple[float, float]:
    lows = load(values, 0)
    highs = lows
    for at in range(0, count, LANES):
        value = load(values, at)
        lows = if_less(value, lows, value, lows)
        highs = if_less(highs, value, value, highs)
    store(lanes, 0, lows)
    store(lanes, LANES, highs)
    low = lanes[0]
    high = lanes[0]
    for lane in range(2 * LANES):
        low = min(low, lanes[lane])
        high = max(high, lanes[lane])
    return low, high


@unrolled_kernel
def bin_pool(pool: Pool, table: np.ndarray, phases: np.ndarray, scratch: Scratch) -> None:
    """Cut each feature's range into equal bins, moved by a share of a bin so that in time any threshold is tried."""
    n_features, n_rows = pool.codes.shape
    values = address(scratch.values)
    for feature in range(n_features):
        _evaluate(values, table, pool.features, feature)
        low, high = _extremes(values, n_rows, address(scratch.histograms))
        width = max((high - low) / (BINS - 1), _LEAST_BIN)
        pool.thresholds[feature, 0] = -np.inf
        for cut in range(1, BINS):
            pool.thresholds[feature, cut] = low + (cut - phases[feature]) * width
        density = np.float32(1 / width)
        phase = np.float32(phases[feature])
        codes = address(pool.codes) + feature * n_rows
        for row in range(n_rows):
            codes[row] = min(np.int32((values[row] - low) * density + phase), np.int32(BINS - 1))


@helper
def _gather_weights(signed_weights: np.ndarray, sample: Sample, out: Pointer) -> None:
    n_scores, stride = signed_weights.shape
    n_rows = len(sample.rows)
    rows = address(sample.rows)
    factors = address(sample.factors)
    for score in range(n_scores):
        source = address(signed_weights) + score * stride
        target = out + (score // LANES * n_rows * LANES + score % LANES)
        for row in range(n_rows):
            target[row * LANES] = source[rows[row]] * factors[row]


@helper
def _add_edges(codes: Pointer, n_members: int, n_rows: int, weights: Pointer, scratch: Scratch) -> None:
    """For a group of consecutive features and one vector of scores, add each cut's absolute edges."""
    histograms = address(scratch.histograms)
    signs = address(scratch.signs)
    fill(histograms, GROUP * BINS * LANES, 0.0)
    for row in range(n_rows):
        weight = load(weights, row * LANES) * signs[row]
        for member in range(GROUP):
            code = codes[min(member, n_members - 1) * n_rows + row]
            at = (member * BINS + code) * LANES
            store(histograms, at, load(histograms, at) + weight)
    for member in range(n_members):
        bins = histograms + member * BINS * LANES
        edges = splat(0.0)
        for cut in range(BINS):
            edges += load(bins, cut * LANES)
        for cut in range(BINS):
            scratch.edges[member * BINS + cut] += total(absolute(edges))
            edges = fma(load(bins, cut * LANES), -2.0, edges)


@helper
def _search(pool: Pool, first: int, n_candidates: int, n_scores: int, scratch: Scratch) -> tuple[float, int, int]:
    """The best edge, feature and cut among the pool's next candidates, given the other factors' signs."""
    n_features, n_rows = pool.codes.shape
    best_edge = -1.0
    best_feature = 0
    best_cut = 0
    n_tried = 0
    while n_tried < n_candidates:
        start = (first + n_tried) % n_features
        n_members = min(GROUP, n_candidates - n_tried, n_features - start)
        fill(address(scratch.edges), GROUP * BINS, 0.0)
        for score in range(0, padded(n_scores), LANES):
            weights = address(scratch.sampled_weights) + score * n_rows
            _add_edges(address(pool.codes) + start * n_rows, n_members, n_rows, weights, scratch)
        for at in range(n_members * BINS):
            if scratch.edges[at] > best_edge:
                best_edge = scratch.edges[at]
                best_feature = start + at // BINS
                best_cut = at % BINS
        n_tried += n_members
    return best_edge, best_feature, best_cut


@helper
def _flip_below(signs: Pointer, pool: Pool, feature: int, cut: int) -> None:
    """Multiply the sample's signs by a stump's, which also takes that stump out of a product."""
    n_rows = pool.codes.shape[1]
    codes = address(pool.codes) + feature * n_rows
    for row in range(n_rows):
        signs[row] = -signs[row] if codes[row] < cut else signs[row]


@helper
def _fit_product(
    chosen: Pointer, cuts: Pointer, n_factors: int, pool: Pool, first: int, n_candidates: int, n_scores: int,
    scratch: Scratch,
) -> int:  # fmt: skip
    """Factors start with a cut of 0, which is constant. Return the pool's next candidate."""
    signs = address(scratch.signs)
    fill(signs, pool.codes.shape[1], 1.0)
    best_edge = -1.0
    factor = 0
    while True:
        _flip_below(signs, pool, chosen[factor], cuts[factor])
        edge, feature, cut = _search(pool, first, n_candidates, n_scores, scratch)
        first = (first + n_candidates) % len(pool.codes)
        if not edge > best_edge * _LEAST_GROWTH:
            return first
        best_edge = edge
        chosen[factor] = feature
        cuts[factor] = cut
        if n_factors == 1:
            return first
        _flip_below(signs, pool, feature, cut)
        factor = (factor + 1) % n_factors


@helper
def _vote_and_reweigh(votes: Pointer, signed_weights: np.ndarray, signs: Pointer) -> None:
    """Afterwards the weights sum to 1, and half of that is on the product's mistakes."""
    n_scores, stride = signed_weights.shape
    total_weight = 0.0
    edge = 0.0
    for score in range(n_scores):
        weights = address(signed_weights) + score * stride
        sizes = splat(0.0)
        agreements = splat(0.0)
        for at in range(0, stride, LANES):
            weight = load(weights, at)
            sizes += absolute(weight)
            agreements = fma(weight, load(signs, at), agreements)
        own_edge = precise_total(agreements)
        votes[score] = 1.0 if own_edge >= 0 else -1.0
        edge += abs(own_edge)
        total_weight += precise_total(sizes)
    edge = min(edge / total_weight, _LARGEST_EDGE)

    if_right = 1 / ((1 + edge) * total_weight)
    if_wrong = 1 / ((1 - edge) * total_weight)
    for score in range(n_scores):
        weights = address(signed_weights) + score * stride
        if_same_sign = splat(if_right if votes[score] > 0 else if_wrong)
        if_other_sign = splat(if_wrong if votes[score] > 0 else if_right)
        for at in range(0, stride, LANES):
            weight = load(weights, at)
            store(weights, at, weight * if_less(0.0, weight * load(signs, at), if_same_sign, if_other_sign))
        votes[score] *= math.atanh(edge)


@unrolled_kernel
def boost(
    chosen: np.ndarray, cuts: np.ndarray, votes: np.ndarray, signed_weights: np.ndarray, table: np.ndarray,
    sample: Sample, pool: Pool, n_candidates: int, scratch: Scratch,
) -> None:  # fmt: skip
    """Fill each round's features of the pool and their cuts, which come as zeros, and its votes."""
    mode = flush_denormals()
    n_rounds, n_factors = chosen.shape
    n_scores, stride = signed_weights.shape
    signs = address(scratch.signs)
    first = np.int64(0)
    for step in range(n_rounds):
        own_features = address(chosen) + step * n_factors
        own_cuts = address(cuts) + step * n_factors
        _gather_weights(signed_weights, sample, address(scratch.sampled_weights))
        first = _fit_product(own_features, own_cuts, n_factors, pool, first, n_candidates, n_scores, scratch)
        fill(signs, stride, 1.0)
        for factor in range(n_factors):
            threshold = pool.thresholds[own_features[factor], own_cuts[factor]]
            _multiply_by_stump(signs, table, pool.features, own_features[factor], threshold, address(scratch.values))
        _vote_and_reweigh(address(votes) + step * n_scores, signed_weights, signs)
    restore_denormals(mode)
