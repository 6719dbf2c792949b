"""Resolve a stack request to a lock, and render the lock."""
