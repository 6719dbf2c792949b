"""Runs a matrix's jobs on a Slurm cluster, through submitit."""
