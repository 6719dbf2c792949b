collect_ignore_glob = ["release_*"]
