"""The command that compiles the kernels."""

import sys
import tempfile

from esl11bench.errors import InputError

_CURE = "Set ESL11BENCH_KERNEL_CACHE to a folder that can be written."


def compile_now() -> None:
    """Compile every kernel now.

    No later fit on this machine then waits for that.

    Example: esl11bench compile
    """
    from esl11bench.harness.compiling import COMMON_FITS, OTHER_FITS, compile_kernels
    from esl11bench.kernels.jit.cache import ROOT

    if ROOT is None:
        raise InputError(f"This account has no home folder to keep compiled kernels in. {_CURE}")
    try:
        ROOT.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=ROOT).close()
    except OSError as error:
        raise InputError(f"Compiled kernels cannot be saved in {ROOT}: {error.strerror}. {_CURE}") from None
    compile_kernels([*COMMON_FITS, *OTHER_FITS], may_fork=sys.platform == "linux", tell=print)
    print(f"The kernels are compiled, in {ROOT}")
