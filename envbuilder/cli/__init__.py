"""Parse arguments, call one command and print its result."""
