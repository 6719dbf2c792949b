"""The secrets that a spec declares."""

import os
from collections.abc import Iterable, Mapping

from envbuilder.matrix.spec.model import IndexSpec, Spec, Workload


def list_credential_names(spec: Spec) -> set[str]:
    """Return the names of the variables that contain the indexes' user names and passwords."""
    return {name for index in spec.indexes.values() for name in (index.username_env, index.password_env) if name}


def collect_secret_names(workloads: Mapping[str, Workload], indexes: Mapping[str, IndexSpec]) -> set[str]:
    """Return the `secrets` of all `workloads` and the `password_env` of all `indexes`."""
    passwords = {index.password_env for index in indexes.values() if index.password_env}
    return passwords | {name for workload in workloads.values() for name in workload.secrets}


def list_secret_names(spec: Spec) -> set[str]:
    return collect_secret_names(spec.workloads, spec.indexes)


def read_secrets(names: Iterable[str]) -> dict[str, str]:
    """Return the value of each of `names` that is set in the environment."""
    return {name: value for name in sorted(names) if (value := os.environ.get(name))}


def read_declared_secrets(spec: Spec) -> dict[str, str]:
    return read_secrets(list_secret_names(spec))
