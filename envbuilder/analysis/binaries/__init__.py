"""Read facts from the files of packages, without importing or running them."""
