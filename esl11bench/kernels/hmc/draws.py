"""The net's outputs under each draw of a chain."""

import numpy as np

from esl11bench.kernels.jit.compiler import kernel
from esl11bench.kernels.net.batch import Batch, run_batch
from esl11bench.kernels.net.frame import Workspace
from esl11bench.kernels.net.tables import Tables


@kernel
def fill_outputs(outputs: np.ndarray, draws: np.ndarray, tables: Tables, batch: Batch, work: Workspace) -> None:
    """Each row of `outputs` gets the linear (case, output) values under that row of `draws`."""
    no_gradient = outputs[0][:0]
    for draw in range(len(draws)):
        run_batch(no_gradient, outputs[draw], draws[draw], tables, batch, work)
