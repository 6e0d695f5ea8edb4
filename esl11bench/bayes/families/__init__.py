"""The likelihoods: how a target depends on the net's outputs."""

from importlib import import_module

# For each value of a regressor's `noise`, the module whose `family_for` makes its family.
_MODULES = {
    "auto": "student",
    "gaussian": "student",
    "student": "student",
    "varying": "student",
    "poisson": "poisson",
}
NOISES = {noise: import_module(f"{__name__}.{module}").family_for for noise, module in _MODULES.items()}
