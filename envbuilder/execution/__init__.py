"""Prepare a stack and run its jobs, locally or under Slurm."""
