"""Map the conda, module and mistaken names in a project's files to PyPI names, using facts/names.yaml."""

import re
import sys
from fnmatch import translate
from functools import cache
from typing import Any

from packaging.utils import canonicalize_name

from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.loader import load_facts


def get_table(key: str) -> Any:
    return load_facts("names")[key]


@cache
def _compile_globs(*globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)))


def get_skip_reason(name: str) -> str | None:
    """Return why the package `name` never belongs in a stack, or None if it may."""
    if name.lower() in sys.stdlib_module_names:
        return "part of the standard library"
    name = canonicalize_name(name)
    return next((reason for reason, globs in get_table("skipped").items() if _compile_globs(*globs).match(name)), None)


def is_system_package(conda_name: str) -> bool:
    name = canonicalize_name(conda_name)
    return name not in get_table("not_system") and bool(_compile_globs(*get_table("system")).match(name))


def is_development_tool(name: str) -> bool:
    return bool(_compile_globs(*get_table("development_tools")).match(name))


def translate_conda_name(name: str) -> str:
    pypi_name = get_table("conda").get(canonicalize_name(name))
    return str(pypi_name or cuda_facts.get_pypi_name(name.lower().replace("pytorch-", "pytorch_")))


def translate_module_name(module: str) -> str | None:
    if module in get_table("imported_as_named"):
        return canonicalize_name(module)
    name: str | None = get_table("imported_as").get(module)
    return name
