"""Install stacks into the cache directory, verify them and free them."""
