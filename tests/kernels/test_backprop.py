"""Every path to a gradient, and every rule of descent, against the naive twin."""

import sys
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from esl11bench import InputError
from esl11bench.kernels.net import frame
from esl11bench.kernels.net import tables as t
from esl11bench.kernels.net.batch import batch_workspace, make_batch, part_of, run_batch
from esl11bench.kernels.sgd import Descent, is_bounded, make_rows
from esl11bench.network import AveragePool, Dense, LocallyConnected, MaxPool, Network, SharedWeight, lecun_net, lenet5
from esl11bench.network.layers import output_shape
from esl11bench.network.layout import lay_out
from esl11bench.network.network import count
from esl11bench.training.objective import Objective, Problem
from esl11bench.training.scaling import Inputs
from esl11bench.training.steppers import DenseStepper, SparseStepper
from tests import naive

LOSSES = [t.BERNOULLI, t.MULTINOMIAL, t.SQUARED, t.SQUARED_SIGMOID, t.SQUARED_SOFTMAX]
STEPPERS = {
    "blocks": partial(DenseStepper, online=False),
    "single": partial(DenseStepper, online=True),
    "sparse": SparseStepper,
}
NETWORKS = {
    "linear": Network(1, [Dense(1)]),
    "book": Network(20, [Dense(20), Dense(8), Dense(1)]),
    "awkward": Network(37, [Dense(17, "sigmoid"), Dense(1, "arctan"), Dense(33, "gaussian"), Dense(3)]),
    "wide": Network(211, [Dense(300, "relu"), Dense(64, "scaled_tanh"), Dense(10)]),
    "local": Network((2, 7, 5), [LocallyConnected(3, 3, 2, 1, 0.5), LocallyConnected(5, 2, 1, 1, -1.0), Dense(2)]),
    "shared": Network((3, 9, 6), [SharedWeight(7, 3, 1, 2, -0.7), SharedWeight(1, 4, 3, 1, 0.3, "unit"), Dense(4)]),
    "max": Network((9, 8), [SharedWeight(3, 2, activation="relu"), MaxPool(3, 2), Dense(3)]),
    "max quads": Network((9, 9), [SharedWeight(3, 2, activation="relu"), MaxPool(2), MaxPool(2), Dense(3)]),
    "quads with gaps": Network((12, 10), [SharedWeight(2, 2), MaxPool(2, 3), AveragePool(2), Dense(2)]),
    "average": Network((2, 8, 8), [MaxPool(2, 1), SharedWeight(2, 2), AveragePool(2), SharedWeight(3, 2)]),
    "patch beyond every layer": Network((12, 4, 4), [SharedWeight(2, 5, padding=2), Dense(1)]),
    "later patch beyond": Network((2, 2), [SharedWeight(7, 1), SharedWeight(2, 7, padding=3), Dense(2)]),
    "only padding": Network((1, 1), [SharedWeight(2, 1, 3, 2, 0.5), LocallyConnected(2, 1, 3, 2, 0.5), Dense(2)]),
    "net-4": lecun_net(4),
    "net-5": lecun_net(5),
}


@pytest.fixture(autouse=True)
def guarded_buffers(monkeypatch):
    """Kernels check no bounds, so every buffer lies between bands of NaN that must survive."""
    bands = []
    plain_zeros = frame.aligned_zeros

    def guarded(size):
        room = plain_zeros(size + 1024)
        room[:512] = room[512 + size :] = np.nan
        bands.extend([room[:512], room[512 + size :]])
        return room[512 : 512 + size]

    for module in "kernels.net.frame", "kernels.net.batch", "kernels.sgd", "training.steppers":
        monkeypatch.setattr(sys.modules[f"esl11bench.{module}"], "aligned_zeros", guarded)
    yield
    assert not bands or np.isnan(np.concatenate(bands)).all()


def random_problem(network, n_cases, kind, *, n_direct=0, is_sparse=False, seed=0):
    """With random parameters for it."""
    rng = np.random.default_rng(seed)
    layout = lay_out(network, n_direct)
    parameters = rng.normal(0, 0.3, layout.size).astype(np.float32)
    for span in layout.spans:
        parameters[span.weights] *= 3 / np.sqrt(span.fan_in)
    X = rng.standard_normal((n_cases, network.n_inputs), np.float32)
    inputs = Inputs(X)
    if is_sparse:
        inputs = Inputs(sparse.csr_array(X * (np.abs(X) > 1.5)), np.linspace(-0.5, 1, network.n_inputs))
    targets = np.c_[np.eye(network.n_outputs)[rng.integers(network.n_outputs, size=n_cases)], rng.random(n_cases)]
    if network.n_outputs == 1 and kind != t.MULTINOMIAL:
        targets[:, 0] = rng.integers(2, size=n_cases)
    return Problem(layout, inputs, targets.astype(np.float32), kind), parameters


def twin(problem, parameters):
    layout = problem.layout
    return naive.loss_and_gradient(
        layout.network, parameters, problem.inputs.dense(), problem.targets, problem.loss_kind, layout.n_direct
    )


def full_batch(problem, parameters):
    gradient = np.full_like(parameters, np.nan)
    outputs = np.empty(problem.targets[:, :-1].size, np.float32)
    work = batch_workspace(problem.layout.tables, problem.batch)
    for _ in range(2):  # nothing may carry over in the workspace
        loss = run_batch(gradient, outputs, parameters, problem.layout.tables, problem.batch, work)
    return loss, gradient, outputs.reshape(problem.n_cases, -1)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("n_units", "n_direct"), [(1, 0), (20, 2), (32, 1), (47, 0)])
def test_a_looked_up_level_is_an_indicator_column(n_units, n_direct, is_sparse):
    layers = [Dense(n_units), Dense(5), Dense(2)]
    problem, _ = random_problem(Network(7, layers), 300, t.MULTINOMIAL, n_direct=n_direct, is_sparse=is_sparse)
    rng = np.random.default_rng(1)
    levels = rng.integers([0, 30, 33], [30, 33, 90], (300, 3))
    layout = lay_out(Network(7, layers), n_direct, 90)
    parameters = rng.normal(0, 0.3, layout.size).astype(np.float32)
    looked_up = Problem(layout, problem.inputs._replace(levels=levels), problem.targets, problem.loss_kind)

    indicators = Inputs(np.hstack([np.eye(90)[levels].sum(1), problem.inputs.dense()]))
    expanded = Problem(lay_out(Network(97, layers), n_direct), indicators, problem.targets, problem.loss_kind)
    n_looked_up = 90 * (n_units + n_direct)
    expected_loss, expected = twin(expanded, np.roll(parameters, n_looked_up))
    loss, gradient, _ = full_batch(looked_up, parameters)
    assert_close(loss, expected_loss)
    assert_close(np.roll(gradient, n_looked_up), expected)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("first_block", "n_blocks"), [(0, 1), (1, 2), (3, 5)])
def test_a_part_of_a_batch_is_a_batch_of_those_cases(first_block, n_blocks, is_sparse):
    problem, _ = random_problem(NETWORKS["book"], 150, t.BERNOULLI, is_sparse=is_sparse)
    rng = np.random.default_rng(1)
    layout = lay_out(NETWORKS["book"], 1, 9)
    inputs = problem.inputs._replace(levels=rng.integers(9, size=(150, 2)))
    problem = Problem(layout, inputs, problem.targets, problem.loss_kind)
    parameters = rng.normal(0, 0.3, layout.size).astype(np.float32)
    batch = make_batch(layout.tables, *inputs, problem.targets, problem.loss_kind, most_block=32)
    gradient = np.full_like(parameters, np.nan)
    work = batch_workspace(layout.tables, batch)
    loss = run_batch(gradient, gradient[:0], parameters, layout.tables, part_of(batch, first_block, n_blocks), work)
    expected_loss, expected, _ = full_batch(
        problem.take(np.arange(150)[32 * first_block :][: 32 * n_blocks]), parameters
    )
    assert_close(loss, expected_loss)
    assert_close(gradient, expected)


def start_descent(problem, parameters, *, adam=False, decay=0.0, momentum=1.0):
    size = frame.whole_lines(len(parameters))
    arrays = [frame.aligned_zeros(size if wanted else 0) for wanted in (True, True, adam, adam)]
    arrays[0][: len(parameters)] = parameters
    return Descent(*arrays, problem.layout.n_decayed, decay, momentum)


def take_steps(path, state, problem, order, batch_size, rates, *, updates_done=0):
    rows = make_rows(problem.inputs.X, problem.inputs.offsets, problem.targets, problem.loss_kind)
    stepper = STEPPERS[path](problem, rows, batch_size)
    return stepper(state, np.array(rates, float), updates_done, order.astype(np.int32), rows)


def assert_close(actual, expected, tolerance=2e-5):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


def assert_all_paths_match_the_twin(problem, parameters):
    layout = problem.layout
    expected_loss, expected = twin(problem, parameters)
    loss, gradient, outputs = full_batch(problem, parameters)
    assert_close(outputs, naive.forward(layout.network, parameters, problem.inputs.dense(), layout.n_direct)[0])
    assert_close(loss, expected_loss)
    assert_close(gradient, expected)
    order = np.random.default_rng(0).permutation(problem.n_cases)
    for path in STEPPERS:
        if path == "sparse" and problem.inputs.offsets is None:
            continue
        # With a rate of 0 and a momentum of 1, the accumulator sums the batches' gradients.
        state = start_descent(problem, parameters)
        loss = take_steps(path, state, problem, order, -(-problem.n_cases // 2), [0, 0])
        assert_close(loss, expected_loss)
        assert_close(state.accumulator[: layout.size], expected)


@pytest.mark.parametrize("n_cases", [1, 17, 64, 601])
@pytest.mark.parametrize("name", NETWORKS)
def test_gradient_matches_the_twin(name, n_cases):
    assert_all_paths_match_the_twin(*random_problem(NETWORKS[name], n_cases, t.BERNOULLI))


@pytest.mark.parametrize("n_cases", [7, 128])
def test_every_width(n_cases):
    for width in range(1, 100):
        network = Network(17, [Dense(width), Dense(1 + width % 19)])
        assert_all_paths_match_the_twin(*random_problem(network, n_cases, t.SQUARED, is_sparse=width % 3 == 0))


@pytest.mark.parametrize("kind", LOSSES)
def test_every_loss_matches_the_twin(kind):
    assert_all_paths_match_the_twin(*random_problem(NETWORKS["awkward"], 45, kind))


def test_a_net_too_large_for_the_cache_matches_the_twin():
    network = Network(500, [Dense(1003), Dense(523), Dense(3)])
    assert_all_paths_match_the_twin(*random_problem(network, 150, t.MULTINOMIAL))


@pytest.mark.parametrize(("sizes", "n_cases"), [((192, 192, 193), 64), ((337, 198, 1409), 79), ((673, 320, 197), 300)])
def test_wide_layers_match_the_twin_at_the_edges_of_their_blocks(sizes, n_cases):
    network = Network(sizes[0], [*map(Dense, sizes[1:]), Dense(2)])
    problem, parameters = random_problem(network, n_cases, t.MULTINOMIAL, n_direct=2)
    assert all(map(frame.is_wide, problem.layout.tables.layers[:2]))
    assert_all_paths_match_the_twin(problem, parameters)


@pytest.mark.parametrize(("value", "expected"), [(-9.9, True), (-10.1, False), (np.inf, False), (np.nan, False)])
@pytest.mark.parametrize("place", [0, 21, 47])
def test_a_runaway_weight_is_found_wherever_it_is(place, value, expected):
    parameters = np.ones(48, np.float32)
    parameters[place] = value
    assert is_bounded(parameters, 10.0) == expected


def test_lenet5_matches_the_twin():
    assert_all_paths_match_the_twin(*random_problem(lenet5(activation="tanh", pooling="average"), 35, t.MULTINOMIAL))


def assert_matches_finite_differences(problem, parameters):
    gradient = full_batch(problem, parameters)[1]
    direction = np.random.default_rng(1).normal(size=len(parameters))
    ahead, behind = (twin(problem, parameters + step * direction)[0] for step in (1e-8, -1e-8))
    tolerance = 1e-4 * (1 + float(np.linalg.norm(gradient)))
    assert gradient @ direction == pytest.approx((ahead - behind) / 2e-8, abs=tolerance)


@pytest.mark.parametrize("name", NETWORKS)
def test_gradient_matches_finite_differences(name):
    for kind in LOSSES:
        assert_matches_finite_differences(*random_problem(NETWORKS[name], 5, kind))


def test_direct_units_match_finite_differences():
    assert_matches_finite_differences(*random_problem(NETWORKS["awkward"], 5, t.MULTINOMIAL, n_direct=2))


# ReLU is left out, since a sum within rounding of its kink may fall on either side.
SMOOTH = [name for name in t.ACTIVATIONS if name != "relu"]


def dense_layers(random, count):
    return [Dense(random.randint(1, 70), random.choice(SMOOTH)) for _ in range(count)]


def image_layer(random, below):
    """Patches may be larger than their input, overlap, leave gaps, or see only padding."""
    kind = random.choice([SharedWeight, SharedWeight, LocallyConnected, MaxPool, AveragePool])
    stride = random.randint(1, 3)
    if kind in (MaxPool, AveragePool):
        return kind(random.randint(1, min(below[1:])), stride)
    padding = random.randint(0, 3)
    widest = min(min(below[1:]) + 2 * padding, 7)
    size = random.choice([widest, random.randint(1, widest)])
    layer = kind(random.randint(1, 14), size, stride, padding, random.choice([0, -1]), activation=random.choice(SMOOTH))
    return replace(layer, bias=random.choice(["map", "unit"])) if kind is SharedWeight else layer


def image_problem(seed):
    random = Random(seed)
    shape = below = random.randint(1, 14), random.randint(1, 6), random.randint(1, 6)
    layers = []
    for _ in range(random.randint(1, 3)):
        layers.append(image_layer(random, below))
        below = output_shape(layers[-1], below)
    fewest_dense = 1 if isinstance(layers[-1], MaxPool | AveragePool) else 0
    network = Network(shape, layers + dense_layers(random, random.randint(fewest_dense, 2)))
    kind = random.choice(LOSSES[:-1])  # the twin's softmax Jacobian is too large for a map of outputs
    return random_problem(network, random.randint(1, 40), kind, seed=seed)


def dense_problem(seed):
    random = Random(seed)
    network = Network(random.randint(1, 300), dense_layers(random, random.randint(1, 4)))
    n_direct = random.choice([0, random.randint(1, network.n_outputs)]) if len(network.layers) > 1 else 0
    n_cases = random.choice([1, 2, random.randint(3, 600), random.randint(3, 600)])
    is_sparse = random.random() < 0.5
    return random_problem(network, n_cases, random.choice(LOSSES), n_direct=n_direct, is_sparse=is_sparse, seed=seed)


# Drawn from seeds, as Hypothesis's own first draws favour small sizes, at which no buffer is too short.
image_problems = st.integers(0, 2**31).map(image_problem)
dense_problems = st.integers(0, 2**31).map(dense_problem)


@settings(max_examples=50)
@given(image_problems)
def test_any_image_network_matches_the_twin(drawn):
    assert_all_paths_match_the_twin(*drawn)


@settings(max_examples=50)
@given(dense_problems)
def test_any_dense_network_matches_the_twin(drawn):
    assert_all_paths_match_the_twin(*drawn)


@pytest.mark.long
@settings(max_examples=1000)
@given(image_problems | dense_problems)
def test_many_more_networks_match_the_twin(drawn):
    assert_all_paths_match_the_twin(*drawn)


@pytest.mark.parametrize("n_cases", [1, 33, 530])
@pytest.mark.parametrize("name", ["linear", "book", "awkward", "wide"])
def test_sparse_inputs_match_the_twin(name, n_cases):
    assert_all_paths_match_the_twin(*random_problem(NETWORKS[name], n_cases, t.SQUARED, is_sparse=True))


def textbook_descent(problem, parameters, batches, rates, *, adam, decay, momentum):
    w = parameters.astype(float)
    decayed = slice(problem.layout.n_decayed)
    mean = square = 0
    for n_steps, (rate, cases) in enumerate(zip(rates, batches, strict=True), start=1):
        slope = twin(problem.take(cases), w)[1] / len(cases)
        slope[decayed] += decay * w[decayed]
        if adam:
            mean = momentum * mean + (1 - momentum) * slope
            square = 0.999 * square + 0.001 * slope**2
            w = w - rate * mean / (1 - momentum**n_steps) / np.sqrt(square / (1 - 0.999**n_steps))
        else:
            mean = momentum * mean + slope
            w = w - rate * mean
    return w


def assert_follows_the_textbook(path, problem, parameters, batch_size, **rule):
    """In two calls, so that the state must carry over."""
    rng = np.random.default_rng(0)
    batches = rng.permutation(problem.n_cases).reshape(-1, batch_size)
    rates = rng.uniform(0.005, 0.03, len(batches))
    state = start_descent(problem, parameters, **rule)
    take_steps(path, state, problem, batches[:2].ravel(), batch_size, rates[:2])
    take_steps(path, state, problem, batches[2:].ravel(), batch_size, rates[2:], updates_done=2)
    expected = textbook_descent(problem, parameters, batches, rates, **rule)
    assert_close(state.parameters[: len(expected)], expected, 2e-4)


@pytest.mark.parametrize("path", ["blocks", "single"])
@pytest.mark.parametrize("adam", [False, True])
def test_updates_follow_the_textbook_rules(path, adam):
    problem, parameters = random_problem(NETWORKS["book"], 28, t.BERNOULLI)
    assert_follows_the_textbook(path, problem, parameters, 7, adam=adam, decay=0.1, momentum=0.8)


@settings(max_examples=25)
@given(
    st.lists(st.builds(Dense, st.integers(1, 35)), min_size=1, max_size=2),
    st.integers(1, 3),
    st.integers(3, 40),
    st.sampled_from([0.0, 0.3]),
    st.sampled_from([0.0, 0.9]),
)
def test_sgd_loses_nothing_by_leaving_columns_behind(layers, batch_size, n_steps, decay, momentum):
    problem, parameters = random_problem(Network(30, layers), batch_size * n_steps, t.BERNOULLI, is_sparse=True)
    assert_follows_the_textbook("sparse", problem, parameters, batch_size, adam=False, decay=decay, momentum=momentum)


def test_sparse_adam_is_exact_when_every_batch_has_every_column():
    problem, parameters = random_problem(NETWORKS["book"], 5 * 120, t.BERNOULLI, is_sparse=True)
    assert_follows_the_textbook("sparse", problem, parameters, 120, adam=True, decay=0.1, momentum=0.8)


def on_rows(network, X, targets, kind):
    return Problem(lay_out(network), Inputs(np.array(X, np.float32)), np.array(targets, np.float32), kind)


@pytest.mark.parametrize("activation", t.ACTIVATIONS)
def test_activations_are_accurate_over_their_range(activation):
    x = np.r_[np.linspace(-30, 30, 4001), -1e15, 1e15, 1e-15].astype(np.float32)[:, None]
    problem = on_rows(Network(1, [Dense(1, activation), Dense(1)]), x, np.zeros((len(x), 2)), t.SQUARED)
    outputs = full_batch(problem, np.array([1, 0, 1, 0], np.float32))[2]
    np.testing.assert_allclose(outputs, naive.ACTIVATIONS[activation][0](x.astype(float)), rtol=6e-7, atol=3e-7)


@pytest.mark.parametrize("kind", [t.BERNOULLI, t.MULTINOMIAL])
def test_confident_mistakes_cost_their_full_loss(kind):
    problem = on_rows(Network(1, [Dense(2)]), [[1]], [[0, 1, 1]], kind)
    assert full_batch(problem, np.array([500, -500, 0, 0], np.float32))[0] == pytest.approx(1000)


@pytest.mark.parametrize("kind", LOSSES)
def test_a_nan_weight_reaches_the_loss(kind):
    for activation in t.ACTIVATIONS:
        network = Network((4, 4), [LocallyConnected(2, 3, activation=activation), MaxPool(2), Dense(2)])
        problem, parameters = random_problem(network, 9, kind)
        for position in 0, 70:
            broken = parameters.copy()
            broken[position] = np.nan
            assert np.isnan(full_batch(problem, broken)[0])
            assert np.isnan(take_steps("single", start_descent(problem, broken), problem, np.arange(9), 9, [0]))


def test_the_threads_floating_point_mode_is_restored():
    full_batch(*random_problem(NETWORKS["book"], 3, t.SQUARED))
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize(("column", "name"), [(t.KIND, "layer"), (t.ACTIVATION, "activation")])
def test_an_unknown_kind_in_the_tables_is_refused_on_every_path(column, name):
    problem, parameters = random_problem(NETWORKS["book"], 3, t.SQUARED, is_sparse=True)
    problem.layout.tables.layers[1, column] = 99
    with pytest.raises(ValueError, match=f"no {name} of kind 99"):
        Objective(problem)
    for path in STEPPERS:
        with pytest.raises(ValueError, match=f"no {name} of kind 99"):
            take_steps(path, start_descent(problem, parameters), problem, np.arange(3), 3, [0])


def test_what_the_kernels_cannot_do_is_refused():
    with pytest.raises(ValueError, match="no loss of kind 99"):
        random_problem(NETWORKS["book"], 3, 99)
    with pytest.raises(InputError, match="not a known kind of layer"):
        count("dropout", (3, 1, 1))
    with pytest.raises(ValueError, match="2 direct units for 1 outputs"):
        lay_out(NETWORKS["book"], 2)
    for name in "linear", "net-5":
        with pytest.raises(ValueError, match="dense hidden layer"):
            lay_out(NETWORKS[name], 1)
