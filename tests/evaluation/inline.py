"""Running a study's cells in the tests' own process, which is quick, and lets an estimator say what it saw."""

from unittest.mock import patch

import esl11bench
from esl11bench.harness.evaluation.cell import perform
from esl11bench.harness.execution.running import Runner

current = None  # the task that is being performed


class InlineRunner(Runner):
    def inspect(self, method, function, *arguments):
        return function(*arguments)

    def call(self, label, addresses, function, *arguments):
        return function(*arguments)

    def run(self, plan, schedule, store):
        global current
        records = {}
        for job in plan.jobs:
            current = job.task if job.needs is None else job.task.after(records[job.needs.file])
            record = records[job.file] = perform(current, plan.datasets[current.identity.dataset])
            record.identity, record.n_train, record.n_test = current.identity, *map(len, current.split)
        return records | plan.dataset_records


def inline():
    return patch("esl11bench.harness.running.Runner", InlineRunner)


def compare(*data, **options):
    """Only the given estimators, unless methods are named."""
    with inline():
        return esl11bench.compare(*data, **{"methods": [], "verbose": False} | options)


def run_study(study, **options):
    with inline():
        return esl11bench.run_study(study, verbose=False, **options)
