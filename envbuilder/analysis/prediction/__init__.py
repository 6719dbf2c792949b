"""Predict whether a stack works on a GPU, from its binaries alone."""
