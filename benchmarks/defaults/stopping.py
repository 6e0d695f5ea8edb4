"""What the status "ok" is worth: compare each default fit's test log loss with that of a run 20 times as long.

python -m benchmarks.defaults.stopping                      # rewrites the figures in docs/sampler.md
python -m benchmarks.defaults.stopping tabular --splits 2
"""

import sys

from benchmarks.defaults.fitting import PAGE, development_sets, fit, parser_for
from benchmarks.manual import measured_here, write_table

_SHARE = 0.03
_MARGIN = 0.005
_OF_THE_PAGE = "tabular", "--datasets", "ilpd,credit-approval,eucalyptus,diabetes,vehicle,tic-tac-toe,cmc"


def main(arguments: list[str]) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--times", type=int, default=20, help="the long run's gradients, over the default fit's")
    options = parser.parse_args(arguments or _OF_THE_PAGE)
    measured = measured_here()
    verdicts = []
    worst = 0.0
    n_fits = 0
    for data in development_sets(options):
        for split in range(options.splits):
            n_fits += 1
            default = fit(data, split)
            if default.model.diagnostics_["status"] != "ok":
                print(f"{data.name} {split}: not ok", flush=True)
                continue
            n_steps = default.model.diagnostics_["n_steps"]
            # A few more gradients go to each iteration's other moves.
            n_iterations = options.times * default.model.n_gradients_ / default.model.n_chains / (n_steps + 4)
            lengths = {"n_warmup": int(n_iterations / 4), "n_draws": int(n_iterations * 3 / 4)}
            long = fit(data, split, **lengths, max_steps=64, random_state=1000 + split)
            excess = default.log_loss - long.log_loss
            verdicts.append(abs(excess) <= max(_SHARE * abs(long.log_loss), _MARGIN))
            worst = max(worst, excess / abs(long.log_loss))
            times = long.model.n_gradients_ / default.model.n_gradients_
            print(
                f"{data.name} {split}: {default.log_loss:.4f}, and {long.log_loss:.4f} with {times:.0f} times the "
                f"gradients: {'within' if verdicts[-1] else 'OUTSIDE'}",
                flush=True,
            )
    summary = (
        f"Of {n_fits} fits, {len(verdicts)} were `ok`. Of those, {sum(verdicts)} were within {_SHARE:.0%} or {_MARGIN} "
        f"of the long run, and the worst was {worst:.0%} above it.\n{measured}."
    )
    print(summary)
    if not arguments:
        write_table(PAGE, "stopping", summary)


if __name__ == "__main__":
    main(sys.argv[1:])
