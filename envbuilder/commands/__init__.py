"""Implement each command as a function from typed options to a typed result."""
