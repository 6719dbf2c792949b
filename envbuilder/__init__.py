"""Find out which CUDA, framework and GPU work together."""
