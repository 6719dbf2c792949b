"""The typed model of matrix.yaml, and its loader."""
