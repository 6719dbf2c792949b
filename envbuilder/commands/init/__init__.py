"""The `init` command: write a starter spec, or import one from a project's files."""
