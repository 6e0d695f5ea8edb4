"""Set the minibatch sampler beside the exact one, on the same model and the first split of development sets.

The spread is the posterior's deviation of a test row's mean or probability, as a median over the rows.
"""

import numpy as np
import pandas as pd

from benchmarks.defaults.fitting import development_sets, fit, parser_for
from esl11bench.harness.data.dataset import take_rows


def main(arguments: list[str] | None = None) -> None:
    rows = {}
    for data in development_sets(parser_for(__doc__).parse_args(arguments)):
        new = take_rows(data.X, data.fixed_splits[0][1])
        for sampler in "exact", "minibatch":
            log_loss, seconds, model = fit(data, 0, sampler=sampler)
            draws = model.predict_proba_draws(new) if data.task == "classification" else model.predict_draws(new)
            variances = draws.var((0, 1)).reshape(draws.shape[2], -1).sum(1)
            rows[data.name, sampler] = log_loss, np.median(np.sqrt(variances)), seconds, model.diagnostics_["status"]
            print(data.name, sampler, "done", flush=True)
    columns = ["log loss", "spread", "processor seconds", "status"]
    print(pd.DataFrame.from_dict(rows, orient="index", columns=columns).round(4).to_string())


if __name__ == "__main__":
    main()
