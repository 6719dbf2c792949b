"""The user's project directory: its output paths, its files and their fingerprints."""
