import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
for pool in "OMP", "OPENBLAS":  # the tests run two at a time
    os.environ.setdefault(f"{pool}_NUM_THREADS", "1")
os.environ["ESL11BENCH_OFFLINE"] = "1"  # a test that downloads does so from a server of its own, and unsets this
# A shell's background job ignores Ctrl-C, and would pass that on to the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def data_dir():
    if not os.environ.get("ESL11BENCH_DATA"):
        pytest.skip("ESL11BENCH_DATA is not set")
    return Path(os.environ["ESL11BENCH_DATA"])


@pytest.fixture
def project(tmp_path):
    from tests.project import Project

    project = Project(tmp_path)
    yield project
    project.close()
