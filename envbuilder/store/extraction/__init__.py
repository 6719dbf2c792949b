"""Streaming extraction of locked packages. Download, decompression and writing each have a thread."""
