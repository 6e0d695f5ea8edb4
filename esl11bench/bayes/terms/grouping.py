"""Sorting a network's parameters into the named groups of a prior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from esl11bench.bayes.priors import GroupPrior, NetPrior
from esl11bench.bayes.terms.hierarchy import Group, Prior
from esl11bench.network.layout import Layout, Span

DIRECT = "direct"
NOISE_WEIGHTS = "noise weights"
NOISE_DIRECT = "noise direct"


def weights_name(layer: int) -> str:
    return f"weights {layer + 1}"


def biases_name(layer: int) -> str:
    return f"biases {layer + 1}"


class Columns(NamedTuple):
    """What the first layer's inputs are."""

    sources: np.ndarray  # for each one, the input whose relevance it shares
    n_inputs: int  # before any reduction to the row space, which leaves the prior as it was
    steps: slice = slice(0)
    bends: slice = slice(0)  # those of one source make a curve
    offsets: slice = slice(0)  # one for each output, to which it is added as it is


def _group(name: str, positions: np.ndarray, feeds: int, part: GroupPrior, fan_in: float = 1) -> Group:
    least_precision = fan_in / part.largest_scale**2 if part.largest_scale else 0.0
    flat = positions.ravel().astype(np.int32)
    return Group(name, flat, feeds, part.scale**2 / fan_in, part.shape, least_precision=least_precision)


def _input_group(
    name: str, positions: np.ndarray, feeds: int, part: GroupPrior, sources: np.ndarray, fan_in: float
) -> Group:
    """`positions` are shaped (input, unit)."""
    if not part.input_shape:
        return _group(name, positions, feeds, part, fan_in)
    # With heavy tails the largest weights rule a sum, which then grows faster than the root of their number.
    fan_in **= max(1, 2 / part.input_shape)
    inputs = np.repeat(sources, positions.shape[1]).astype(np.int32)
    return replace(_group(name, positions, feeds, part, fan_in), input_shape=part.input_shape, inputs=inputs)


def _groups_from_inputs(
    name: str, positions: np.ndarray, feeds: int, part: GroupPrior, prior: NetPrior, columns: Columns
) -> list[Group]:
    is_plain = np.ones(len(positions), bool)
    is_plain[columns.steps] = is_plain[columns.bends] = is_plain[columns.offsets] = False
    groups = [_input_group(name, positions[is_plain], feeds, part, columns.sources[is_plain], columns.n_inputs)]
    steps = positions[columns.steps]
    if len(steps) and prior.steps:
        own = np.arange(len(steps))
        groups.append(_input_group(f"{name} of steps", steps, feeds, prior.steps, own, len(steps)))
    bends = positions[columns.bends]
    if len(bends) and prior.curves:
        curved, curves = np.unique(columns.sources[columns.bends], return_inverse=True)
        groups.append(_input_group(f"{name} of curves", bends, feeds, prior.curves, curves, len(curved)))
    return groups


def _positions(span: Span) -> tuple[np.ndarray, np.ndarray]:
    weights = np.arange(span.weights.start, span.weights.stop).reshape(-1, span.weight_shape[-1])
    return weights, np.arange(span.biases.start, span.biases.stop)


def group_parameters(prior: NetPrior, layout: Layout, columns: Columns, *, varying_noise: bool = False) -> Prior:
    """With `varying_noise`, the last output is the noise's, and has groups of its own."""
    last_layer = len(layout.spans) - 1
    n_direct = layout.n_direct
    first_weights, first_biases = _positions(layout.spans[0])
    direct_weights, direct_biases = first_weights[:, :n_direct], first_biases[:n_direct]
    groups = []
    noise_groups = []
    if n_direct and varying_noise:
        into_noise = np.append(direct_weights[:, -1], direct_biases[-1])[:, None]
        own = np.arange(len(into_noise))
        part = prior.noise_direct
        noise_groups.append(_input_group(NOISE_DIRECT, into_noise, last_layer, part, own, columns.n_inputs))
        direct_weights, direct_biases = direct_weights[:, :-1], direct_biases[:-1]

    for layer, span in enumerate(layout.spans):
        weights, biases = _positions(span)
        if layer == 0:
            weights, biases = weights[:, n_direct:], biases[n_direct:]
        if layer == last_layer and varying_noise:
            into_noise = np.append(weights[:, -1], biases[-1])
            noise_groups.append(_group(NOISE_WEIGHTS, into_noise, layer, prior.noise_variation, span.fan_in))
            weights, biases = weights[:, :-1], biases[:-1]
        if layer == last_layer:
            biases = np.concatenate([direct_biases, biases])

        if layer > 0:
            part = prior.outputs if layer == last_layer else prior.hidden
            groups.append(_group(weights_name(layer), weights, layer, part, span.fan_in))
        elif len(span.weight_shape) > 2:  # each position has its own weights
            groups.append(_group(weights_name(layer), weights, layer, prior.inputs, span.fan_in))
        else:
            groups += _groups_from_inputs(weights_name(layer), weights, layer, prior.inputs, prior, columns)
        groups.append(_group(biases_name(layer), biases, layer, prior.biases))

    if n_direct and prior.direct:
        groups += _groups_from_inputs(DIRECT, direct_weights, last_layer, prior.direct, prior, columns)
    offsets = first_weights[columns.offsets]
    if len(offsets):
        group = _group("offsets", offsets, last_layer, GroupPrior(1.0))
        groups.append(replace(group, fixed=np.eye(*offsets.shape, dtype=np.float32).ravel()))
    return Prior(groups + noise_groups)
