"""Clients for the package sources: PyPI, the vendor indexes, conda-forge and git."""
