"""Runtimes, which start a process in a stack. Each implements `base.Runtime` and is listed in `selection`."""
