from pathlib import Path

from esl11bench.harness.execution import machine
from esl11bench.harness.results.study import is_one_kind, processor

DESCRIBED = "processor\t: 0\nvendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: {}\nmodel name\t: AMD EPYC\n"


def test_two_generations_of_one_name_are_told_apart(monkeypatch):
    def described(model):
        monkeypatch.setattr(Path, "read_text", lambda _: DESCRIBED.format(model))
        return processor(machine.machine.__wrapped__())

    zen_3, zen_4 = described(1), described(17)
    assert zen_4.startswith("AMD EPYC (family 25 model 17), ")
    assert not is_one_kind([zen_3, zen_4])
