"""The members of a stack, their held-out predictions, and the weights and distribution that come from those."""

from esl11bench.errors import InputError

try:
    import lightgbm  # noqa: F401
except OSError as error:
    raise InputError(
        "LightGBM's compiled library could not be loaded. Most often the OpenMP runtime is missing: on macOS, run "
        "`brew install libomp`; on Linux, install libgomp."
    ) from error
