"""Readers for a project's requirements, environment and build files. They never run the project's code."""
