"""The first use of a kernel on a machine: what a person is told, and accounts with no home."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from esl11bench.kernels.jit.progress import HEADLINE

FIT = "import numpy, esl11bench; esl11bench.Deskewer().fit_transform(numpy.eye(4))"  # it has one small kernel
NO_ACCOUNT = "import pwd; pwd.getpwuid = {}.__getitem__; "


def shown_on_a_terminal(command, **options):
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, **options) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # which is how Linux ends a terminal
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


def test_a_terminal_is_told_of_compiling_only_while_the_cache_is_cold(tmp_path):
    environment = os.environ | {"ESL11BENCH_KERNEL_CACHE": str(tmp_path)}
    cold, warm = (shown_on_a_terminal([sys.executable, "-c", FIT], env=environment) for _ in range(2))
    assert cold.count(HEADLINE) == 1 and "0 of at most" in cold
    assert warm == ""


@pytest.mark.parametrize("variables", [{}, {"XDG_CACHE_HOME": "relative"}], ids=["no variable", "a relative one"])
def test_without_a_home_a_fit_runs_and_saves_no_code_where_others_could_change_it(tmp_path, variables):
    unset = "HOME", "XDG_CACHE_HOME", "ESL11BENCH_KERNEL_CACHE"
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= variables | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", NO_ACCOUNT + FIT]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("without a home folder") == 1
    assert HEADLINE not in done.stderr and not list(tmp_path.iterdir())
