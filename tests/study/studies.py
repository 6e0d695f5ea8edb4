"""A study from the keys of a study file."""

from esl11bench.harness.study.spec import Layer, Study, checked


def study_of(*layers):
    return checked(Study, *(Layer("In the test", fields) for fields in layers))
