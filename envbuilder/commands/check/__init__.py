"""The `check` command: predict whether requirements or local wheels work, without a spec, a GPU or an install."""
