"""Slow, obvious float64 twins of the kernels. They share no geometry or tables with the package."""

import itertools

import numpy as np
from scipy.special import expit, log_softmax, softmax

from esl11bench.kernels.net import tables
from esl11bench.network import AveragePool, Dense, LocallyConnected, MaxPool, SharedWeight

ACTIVATIONS = {
    "identity": (lambda a: a, np.ones_like),
    "sigmoid": (expit, lambda a: expit(a) * expit(-a)),
    "tanh": (np.tanh, lambda a: 1 - np.tanh(a) ** 2),
    "scaled_tanh": (
        lambda a: 1.7159 * np.tanh(2 * a / 3),
        lambda a: 1.7159 * 2 / 3 * (1 - np.tanh(2 * a / 3) ** 2),
    ),
    "relu": (lambda a: np.maximum(a, 0), lambda a: 1.0 * (a > 0)),
    "arctan": (np.arctan, lambda a: 1 / (1 + a * a)),
    "gaussian": (lambda a: np.exp(-a * a / 2), lambda a: -a * np.exp(-a * a / 2)),
}


class Reader:
    """Hands out successive pieces of the parameters, and of their gradient."""

    def __init__(self, parameters):
        self.parameters, self.gradient, self.at = np.asarray(parameters, float), np.zeros(len(parameters)), 0

    def take(self, *shape):
        piece = slice(self.at, self.at + int(np.prod(shape)))
        self.at = piece.stop
        return self.parameters[piece].reshape(shape), self.gradient[piece].reshape(shape)


def windows(x, size, stride):
    """The output's height and width, and each output's place with the slice of x that it sees."""
    tops, lefts = (range(0, side - size + 1, stride) for side in x.shape[2:])
    places = itertools.product(enumerate(tops), enumerate(lefts))
    return (len(tops), len(lefts)), [(i, j, np.s_[:, :, a : a + size, b : b + size]) for (i, a), (j, b) in places]


def dense(layer, x, reader):
    flat = x.reshape(len(x), -1)
    (w, dw), (b, db) = reader.take(flat.shape[1], layer.units), reader.take(layer.units)

    def backward(delta):
        delta = delta[:, :, 0, 0]
        dw[:], db[:] = flat.T @ delta, delta.sum(0)
        return (delta @ w.T).reshape(x.shape)

    return (flat @ w + b)[:, :, None, None], backward


def patches(layer, x, reader):
    pad = layer.padding
    wide = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=layer.pad_value)
    sides, places = windows(wide, layer.size, layer.stride)
    local = isinstance(layer, LocallyConnected)
    w, dw = reader.take(*(sides if local else (1, 1)), x.shape[1], layer.size, layer.size, layer.maps)
    per_unit = local or layer.bias == "unit"
    b, db = reader.take(layer.maps, *(sides if per_unit else (1, 1)))
    out = np.zeros((len(x), layer.maps, *sides))
    for i, j, seen in places:
        out[:, :, i, j] = np.einsum("nchw,chwm->nm", wide[seen], w[i * local, j * local])

    def backward(delta):
        db[:] = delta.sum(0) if per_unit else delta.sum((0, 2, 3))[:, None, None]
        below = np.zeros_like(wide)
        for i, j, seen in places:
            dw[i * local, j * local] += np.einsum("nchw,nm->chwm", wide[seen], delta[:, :, i, j])
            below[seen] += np.einsum("nm,chwm->nchw", delta[:, :, i, j], w[i * local, j * local])
        return below[:, :, pad : pad + x.shape[2], pad : pad + x.shape[3]]

    return out + b, backward


def pool(layer, x, reader):
    sides, places = windows(x, layer.size, layer.stride or layer.size)
    out, shares = np.zeros((*x.shape[:2], *sides)), {}
    for i, j, seen in places:
        flat = x[seen].reshape(*x.shape[:2], -1)
        n = flat.shape[2]
        share = np.eye(n)[flat.argmax(2)] if isinstance(layer, MaxPool) else np.full(flat.shape, 1 / n)
        out[:, :, i, j], shares[i, j] = (flat * share).sum(2), share.reshape(x[seen].shape)

    def backward(delta):
        below = np.zeros_like(x)
        for i, j, seen in places:
            below[seen] += shares[i, j] * delta[:, :, i, j, None, None]
        return below

    return out, backward


def case_losses(kind, outputs, targets):
    """Each case's loss, and its derivative with respect to the linear outputs."""
    if kind == tables.BERNOULLI:
        return (np.logaddexp(0, outputs) - targets * outputs).sum(1), expit(outputs) - targets
    if kind == tables.MULTINOMIAL:
        return -(targets * log_softmax(outputs, axis=1)).sum(1), softmax(outputs, axis=1) - targets
    if kind == tables.SQUARED:
        return ((outputs - targets) ** 2).sum(1), 2 * (outputs - targets)
    if kind == tables.SQUARED_SIGMOID:
        p = expit(outputs)
        return ((p - targets) ** 2).sum(1), 2 * (p - targets) * p * (1 - p)
    assert kind == tables.SQUARED_SOFTMAX
    p = softmax(outputs, axis=1)
    jacobian = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
    return ((p - targets) ** 2).sum(1), np.einsum("nk,nkj->nj", 2 * (p - targets), jacobian)


STEPS = {Dense: dense, LocallyConnected: patches, SharedWeight: patches, MaxPool: pool, AveragePool: pool}


def forward_with_direct_units(network, parameters, X, n_direct):
    """A plain network plus a linear model, once their parameters are told apart."""
    n_columns = n_direct + network.layers[0].units
    is_direct = np.zeros(len(parameters), bool)
    is_direct[: (network.n_inputs + 1) * n_columns].reshape(-1, n_columns)[:, :n_direct] = True
    outputs, plain_gradient = forward(network, parameters[~is_direct], X)
    with_ones = np.c_[X, np.ones(len(X))]
    outputs[:, :n_direct] += with_ones @ parameters[is_direct].reshape(-1, n_direct)

    def gradient(delta):
        whole = np.empty(len(parameters))
        whole[~is_direct] = plain_gradient(delta)
        whole[is_direct] = (with_ones.T @ delta[:, :n_direct]).ravel()
        return whole

    return outputs, gradient


def forward(network, parameters, X, n_direct=0):
    """The linear outputs, and a function from their deltas to the gradient."""
    if n_direct:
        return forward_with_direct_units(network, parameters, X, n_direct)
    reader, tape = Reader(parameters), []
    x = np.asarray(X, float).reshape(len(X), *network.input_shape)
    for depth, layer in enumerate(network.layers, start=1):
        summed, backward = STEPS[type(layer)](layer, x, reader)
        name = "identity" if depth == len(network.layers) else getattr(layer, "activation", "identity")
        function, derivative = ACTIVATIONS[name]
        x = function(summed)
        tape.append((backward, derivative(summed)))
    assert reader.at == len(parameters)

    def gradient(delta):
        delta = delta.reshape(x.shape)
        for backward, slope in reversed(tape):
            delta = backward(delta * slope)
        return reader.gradient

    return x.reshape(len(x), -1), gradient


def loss_and_gradient(network, parameters, X, targets, kind, n_direct=0):
    """`targets` ends in a column of case weights. `noise` has the Student loss's parameters."""
    outputs, gradient = forward(network, parameters, X, n_direct)
    losses, deltas = case_losses(kind, outputs, targets[:, :-1].astype(float))
    return losses @ targets[:, -1], gradient(deltas * targets[:, -1:])
