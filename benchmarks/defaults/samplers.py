"""Set the minibatch sampler beside the exact one, on the same model and the first split of development sets.

    python -m benchmarks.defaults.samplers            # rewrites the table in docs/sampler.md
    python -m benchmarks.defaults.samplers tabular    # prints it for a suite's development half

The spread is the posterior's deviation of a test row's mean or probability, as a median over the rows.
"""

import sys

import numpy as np

from benchmarks.defaults.fitting import PAGE, development_sets, fit, parser_for
from benchmarks.manual import markdown_table, measured_here, write_table
from esl11bench import load_dataset
from esl11bench.harness.data.dataset import Dataset, take_rows
from esl11bench.harness.report.text import fixed, number

SETS = "power", "phoneme", "cmc"  # those of the page
HEADER = "Set", "Training rows", "Log loss: exact", "Minibatch", "Spread: exact", "Minibatch"


def row(data: Dataset) -> list[str]:
    train, test = data.fixed_splits[0]
    new, losses, spreads = take_rows(data.X, test), [], []
    for sampler in "exact", "minibatch":
        log_loss, seconds, model = fit(data, 0, sampler=sampler)
        draws = model.predict_proba_draws(new) if data.task == "classification" else model.predict_draws(new)
        variances = draws.var((0, 1)).reshape(draws.shape[2], -1).sum(1)
        losses.append(fixed(log_loss, 3))
        spreads.append(number(np.median(np.sqrt(variances))))
        print(f"{data.name}, {sampler}: {model.diagnostics_['status']} in {seconds:.1f} processor seconds", flush=True)
    return [f"`{data.name}`", f"{len(train):,}", *losses, *spreads]


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    datasets = development_sets(parser_for(__doc__).parse_args(arguments)) if arguments else map(load_dataset, SETS)
    measured = measured_here()
    table = f"{markdown_table(HEADER, map(row, datasets))}\n\n{measured}."
    print(table)
    if not arguments:
        write_table(PAGE, "samplers", table)


if __name__ == "__main__":
    main()
