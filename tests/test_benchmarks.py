"""The benchmarks run, so that none can rot, and the gate judges rightly. No timing is asserted."""

import ast
import math
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.gate.cases import all_cases
from benchmarks.gate.comparing import Outcome, Verdict, _compare_case, conclude
from benchmarks.gate.probe import ROOT, BenchmarkError, Probe
from benchmarks.gate.selftest import PLANTS
from benchmarks.manual import with_table
from benchmarks.peers import part
from benchmarks.suite import commands, common, files, fits, kernels, sampler

CASES = all_cases()
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def is_quick(case):
    """The others start processes, or repeat a quick one's code on another shape."""
    if case.scale > 1 or case.method.startswith("timeraw_") or case.owner in (files.Report, commands.Commands):
        return False
    if case.owner in (sampler.DefaultFit, sampler.Efficiency, fits.Relevance):
        return "madelon-shaped" in case.arguments
    if case.owner in (fits.Fit, fits.Allocation):
        return "dorothea-shaped" in case.arguments
    return True


def assert_runs(case):
    with case.set_up() as function:
        assert math.isfinite(case.measure(function))


@pytest.fixture
def few_rows(monkeypatch):
    generated = common.generated

    def shrunken(n_rows, n_columns, *others):
        return generated(min(n_rows, 90), min(n_columns, 20_000), *others)

    for module in common, files, fits, kernels, sampler:
        monkeypatch.setattr(module, "generated", shrunken)
    monkeypatch.setattr(sampler, "SEEDS", [0])
    yield
    sampler._default_runs.cache_clear()
    sampler._classic_runs.cache_clear()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if is_quick(case)])
def test_it_runs_on_a_few_rows(name, few_rows):
    assert_runs(CASES[name])


def test_the_code_that_is_timed_in_new_processes_runs():
    for case in CASES.values():
        if case.method.startswith("timeraw_"):
            code = getattr(case.owner(), case.method)()
            if isinstance(code, str):
                exec(code, {})


def test_asv_finds_the_same_benchmarks(monkeypatch):
    discovery = pytest.importorskip("asv_runner.discovery")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    found = discovery.disc_benchmarks(str(ROOT / "benchmarks" / "suite"))
    assert {benchmark.name.partition(".")[2] for benchmark in found} == {name.partition("(")[0] for name in CASES}


class Fixed:
    def __init__(self, value):
        self.value = value

    def sample(self, *_):
        if self.value is None:
            raise BenchmarkError("absent")
        return self.value


@pytest.mark.parametrize("name", ["Gradient.time_gradient(dense, 1)", "Accuracy.track_test_error(bayesian-net)"])
@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (1, 1.05, Verdict.PASSED),
        (1, 0.5, Verdict.PASSED),
        (1, 2, Verdict.SLOWER),
        (1, None, Verdict.BROKEN),
        (None, 1, Verdict.NOTHING_MEASURED),
    ],
)
def test_verdicts(name, base, head, verdict):
    outcome = _compare_case(CASES[name], Fixed(base), Fixed(head), 1)
    found, message = conclude([outcome])
    assert found == verdict and verdict.name.replace("_", " ") in message
    if base is None:
        assert conclude([outcome, Outcome("another", "same")])[0] == Verdict.PASSED


def test_the_installed_package_never_stands_in_for_a_commit(tmp_path):
    with Probe(tmp_path) as probe, pytest.raises(BenchmarkError, match="another copy"):
        probe.sample("ChallengeFiles.time_read(sparse-integer, 1)")


def test_a_figure_that_is_not_finite_is_an_error():
    with pytest.raises(ValueError, match="nan"):
        common.tracked("", 1)(lambda: math.nan)()


@pytest.mark.parametrize("plant", PLANTS, ids=lambda plant: plant.title)
def test_the_self_tests_faults_can_still_be_planted(plant):
    source = (ROOT / "esl11bench" / plant.file).read_text()
    planted = plant.applied_to(source)
    assert planted != source
    ast.parse(planted)


@pytest.mark.parametrize("name", part.PARTS)
def test_a_part_rewrites_its_own_table_and_nothing_else(name):
    page = part.PAGE.read_text("utf-8")
    before, after = with_table(page, name, "| new |").split("| new |\n")
    assert before.endswith(f"<!-- {name} -->\n") and page.startswith(before)
    assert after.startswith("<!-- end -->") and page.endswith(after)
    assert "<!--" not in page[len(before) : -len(after)]


@pytest.mark.parametrize("density", [1, 0.01], ids=["rotated", "sparse"])
def test_peers_get_the_inputs_that_our_sampler_sees(density):
    from benchmarks.peers.classic import sampler_inputs

    X, y = common.generated(30, 200, density)
    train, again = sampler_inputs(X, y, X[:5])
    np.testing.assert_allclose(again.dense(), train.dense()[:5], atol=1e-3)
    if density < 1:
        assert train.X.nnz == X.nnz
    else:
        assert train.X.shape[1] <= 31
        products = train.X.T @ train.X
        np.testing.assert_allclose(products, np.diag(np.diag(products)), atol=1e-2)


def test_the_row_space_can_be_left_out_to_show_its_gain():
    from benchmarks.peers.classic import sampler_inputs, without_row_space

    with without_row_space():
        (train,) = sampler_inputs(*common.generated(30, 200))
    assert train.X.shape == (30, 200)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_it_runs_at_full_size(name):
    assert_runs(CASES[name])


@pytest.mark.long
@pytest.mark.parametrize("name", part.PARTS)
def test_a_comparison_with_peers_runs(name, data_dir):
    command = [sys.executable, "-m", "benchmarks.peers", "--smoke", name]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.stderr.startswith(f"{name} needs"):
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr


@pytest.mark.long
@pytest.mark.parametrize("case", [1, 2, 3], ids=["Net-5", "LeNet-5", "784-300-10"])
def test_every_way_of_writing_a_net_in_jax_gives_pytorchs_outputs(case):
    torch = pytest.importorskip("torch")
    from benchmarks.peers.descent import in_jax, in_torch
    from benchmarks.peers.descent.job import starting_parameters
    from benchmarks.peers.training import CASES

    network = CASES[case].network
    rng = np.random.default_rng(0)
    layers = [(w, rng.standard_normal(b.shape, np.float32)) for w, b in starting_parameters(network)]
    images = rng.standard_normal((3, *network.input_shape), np.float32)
    expected = in_torch.outputs(network, [list(map(torch.tensor, pair)) for pair in layers], torch.tensor(images))
    for way in in_jax.WAYS.values():
        np.testing.assert_allclose(in_jax.outputs(network, layers, images, way.convolution), expected, atol=1e-4)
