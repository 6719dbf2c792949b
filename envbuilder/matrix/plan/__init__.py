"""Expand a spec into stacks and cells, without network access."""
