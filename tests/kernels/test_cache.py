"""The disk cache, in real processes, on a copy of the package with one small kernel added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import esl11bench
from esl11bench.kernels import sgd
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.batch import run_batch
from esl11bench.network import lecun_net, lenet1

ROOT = Path(__file__).parents[2]
CALLER = """
from esl11bench.kernels.jit.compiler import kernel
from esl11bench.kernels.callee import gain

@kernel
def scaled(x):
    return gain() * x
"""
CALLEE = "from esl11bench.kernels.jit.compiler import helper\n\n@helper\ndef gain():\n    return {}\n"
USE = "from esl11bench.kernels.caller import scaled; print(scaled(2), len(scaled.stats.cache_misses))"


@pytest.fixture
def start(tmp_path):
    package = Path(esl11bench.__file__).parent
    unused = shutil.ignore_patterns("net", "simd", "hmc", "data", "report")
    kernels = shutil.copytree(package, tmp_path / "esl11bench", ignore=unused) / "kernels"
    (kernels / "caller.py").write_text(CALLER)
    (kernels / "callee.py").write_text(CALLEE.format(3))

    def start(cache=tmp_path / "cache"):
        environment = os.environ | {"ESL11BENCH_KERNEL_CACHE": str(cache)}
        command = [sys.executable, "-c", USE]
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    return start


def answer(process):
    return process.communicate()[0].split()


def test_racing_processes_agree_and_an_edited_callee_or_emptied_file_is_noticed(start, tmp_path):
    assert {answer(process)[0] for process in [start(), start()]} == {"6"}
    [stored] = (tmp_path / "cache").glob("*/*")
    stored.write_bytes(b"")
    assert answer(start()) == ["6", "1"]
    assert answer(start()) == ["6", "0"]
    (tmp_path / "esl11bench/kernels/callee.py").write_text(CALLEE.format(50))
    assert answer(start()) == ["100", "1"]


def test_a_cached_kernel_finds_the_one_that_it_calls_even_if_that_is_compiled_again(start, tmp_path):
    (tmp_path / "esl11bench/kernels/callee.py").write_text(CALLEE.format(3).replace("helper", "subroutine"))
    assert answer(start()) == ["6", "1"]
    assert answer(start()) == ["6", "0"]
    [callee] = (tmp_path / "cache").glob("*/*gain*")
    callee.unlink()
    assert answer(start()) == ["6", "0"] and callee.exists()


def test_no_writable_folder_costs_one_warning(start, tmp_path):
    (tmp_path / "file").touch()
    output, errors = start(tmp_path / "file" / "cache").communicate()
    assert output.split() == ["6", "1"] and errors.count("ESL11BENCH_KERNEL_CACHE") == 1


def test_another_architecture_compiles_nothing():
    X = np.random.default_rng(0).normal(size=(20, 256))
    for network in None, lecun_net(3), lenet1():
        for batch_size in 1, 8:
            model = esl11bench.NeuralNetClassifier(network=network, batch_size=batch_size, max_epochs=1)
            model.fit(X, np.arange(20) % 2).predict(X)
    assert [len(kernel.signatures) for kernel in (run_batch, sgd.minibatch_steps, sgd.online_steps)] == [1, 1, 1]


@pytest.mark.long
def test_another_architecture_in_a_new_process_compiles_nothing():
    script = """
import numpy as np
from esl11bench import BayesianNetClassifier
from esl11bench.network import *
from esl11bench.kernels.net import batch
from esl11bench.kernels.hmc import iteration
from esl11bench.kernels import sgd
X = np.random.default_rng(0).normal(size=(20, 256))
BayesianNetClassifier({}, n_warmup=2, n_draws=2).fit(X, np.arange(20) % 2)
print(sum(len(k.stats.cache_misses) for k in (batch.run_batch, iteration.iterate, sgd.minibatch_steps)))
"""
    subprocess.run([sys.executable, "-c", script.format("(3,)")], check=True, capture_output=True)
    assert subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", script.format("network=lecun_net(5)")]
    ).split() == [b"0"]


@pytest.mark.long
@pytest.mark.parametrize("lanes", ["16", "8", "4"])
def test_kernels_at_other_vector_widths(lanes):
    if int(lanes) == LANES:
        pytest.skip("test_backprop.py has run at this width")
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", "tests/kernels/test_backprop.py"]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"ESL11BENCH_LANES": lanes}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
