"""Distribute one matrix over the runners of a CI service."""
