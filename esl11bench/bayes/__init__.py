"""The Bayesian net: its likelihoods, the terms of its prior, the sampler and the fitted posterior."""
