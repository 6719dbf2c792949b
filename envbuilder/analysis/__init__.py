"""Read binaries, predict compatibility and diagnose logs."""
