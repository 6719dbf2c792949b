"""Git repositories on disk."""

import subprocess


def commit_files(repository, files, tag=None):
    for name, text in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(text)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "x"], *([["tag", tag]] if tag else [])):
        subprocess.run([*git, *arguments], cwd=repository, check=True, capture_output=True)
