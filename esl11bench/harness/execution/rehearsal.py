"""The former entry point of `esl11bench compile`."""

from esl11bench.harness.compiling import COMMON_FITS, compile_kernels


def rehearse(*, may_fork: bool) -> None:
    compile_kernels(COMMON_FITS, may_fork=may_fork)
