"""Load the YAML files that ship with the package."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

FACTS_DIRECTORY = Path(__file__).parent


@cache
def load_shipped_yaml(path: Path) -> Any:
    """Load `path` with every scalar as a string, so that version 3.10 does not become 3.1."""
    return yaml.load(path.read_bytes(), yaml.CBaseLoader)


def load_facts(name: str) -> Any:
    return load_shipped_yaml(FACTS_DIRECTORY / f"{name}.yaml")
