"""File, subprocess, HTTP, concurrency and redaction helpers."""
