"""The likelihoods: how a target depends on the net's outputs."""
