"""Write a stack that passed as a self-contained directory, and verify such a directory."""
