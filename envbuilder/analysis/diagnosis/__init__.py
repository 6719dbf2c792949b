"""Diagnose the cause of a failure from its log. `explain` starts without pydantic, so import that lazily."""
