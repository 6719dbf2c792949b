"""The `suggest` command: find the smallest change that makes a stack work."""
