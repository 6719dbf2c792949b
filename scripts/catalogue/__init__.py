"""Measure the catalogue of common builds, and write its reference page."""
