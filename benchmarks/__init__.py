"""`nox -s bench`: envbuilder compared with BuildKit and plain nox, and the duration of every command."""
