"""Load the shipped YAML data as typed values."""
