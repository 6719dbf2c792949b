"""Read the spec and the project's files, and expand them to a plan."""
