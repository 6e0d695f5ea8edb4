"""The terms of the model: groups of weights, with their priors and their input columns."""
