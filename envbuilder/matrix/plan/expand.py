"""Cross each row of a spec with its axes, and name the resulting stacks."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from packaging.utils import canonicalize_name

from envbuilder.matrix.plan.request import SourcePackage, StackRequest
from envbuilder.matrix.spec.model import FrameworkSpec, SourceBuild, Spec, StackSpec
from envbuilder.util.files import compute_digest

_MAX_NAME_LENGTH = 80

type _AxisKind = Literal["field", "vary", "env", "framework"]


@dataclass(frozen=True)
class _Axis:
    kind: _AxisKind
    key: str
    # Each value's component of a stack name.
    labels: Mapping[str | None, str]


def count_stacks(spec: Spec) -> int:
    return sum(math.prod(len(axis.labels) for axis in _list_axes(spec, *row)) for row in _list_rows(spec))


def expand_stacks(
    spec: Spec, read_source_package: Callable[[SourceBuild], SourcePackage], resolve_base: Callable[[str], str]
) -> Iterator[tuple[str, StackRequest]]:
    shared_builds = tuple(map(read_source_package, spec.build))
    for row_name, row in _list_rows(spec):
        axes = _list_axes(spec, row_name, row)
        origins = {canonicalize_name(name): origin for name, origin in (spec.origins | row.origins).items()}
        indexes = [(index.url, index.flat) for name, index in spec.indexes.items() if name in origins.values()]
        row_fields: dict[str, Any] = {
            "companions": tuple(sorted(set(row.companions))),
            "sources": tuple(dict.fromkeys(row.sources or spec.sources)),
            "as_of": row.as_of or spec.as_of,
            "repair": spec.repair if row.repair is None else row.repair,
            "overrides": tuple(sorted({*spec.overrides, *row.overrides})),
            "origins": origins,
            "indexes_digest": compute_digest(sorted(indexes)) if indexes else None,
            "pre": bool(spec.pre if row.pre is None else row.pre),
            "builds": (*shared_builds, *map(read_source_package, row.build)),
            "toolkit": row.toolkit or spec.toolkit,
            "apt": tuple(sorted({*spec.apt, *row.apt})),
            "base": row.base and resolve_base(row.base),
            "archs": row.arch,
            "tags": row.tags,
        }
        for combination in itertools.product(*(axis.labels.items() for axis in axes)):
            values: dict[_AxisKind, dict[str, Any]] = defaultdict(dict)
            for axis, (value, _) in zip(axes, combination, strict=True):
                if value is not None:
                    values[axis.kind][axis.key] = value
            request = StackRequest(
                framework=next(_format_pins(values["framework"]), None),
                packages=tuple(sorted({*spec.packages, *row.packages, *_format_pins(values["vary"])})),
                env=values["env"],
                lowest=values["field"].pop("resolution", None) == "lowest",
                **values["field"] | row_fields,
            )
            yield _format_stack_name(row_name, (label for _, label in combination)), request


def _list_rows(spec: Spec) -> list[tuple[str, FrameworkSpec | StackSpec]]:
    return [*spec.frameworks.items(), *spec.stacks.items()]


def _list_axes(spec: Spec, row_name: str, row: FrameworkSpec | StackSpec) -> list[_Axis]:
    if isinstance(row, FrameworkSpec):
        leading_axes = [
            _create_axis("framework", row_name, row.versions, "", always_labelled=True),
            _create_axis("field", "cuda", spec.cuda if row.cuda is None else row.cuda, "cu", always_labelled=True),
        ]
    else:
        leading_axes = [_create_axis("field", "cuda", row.cuda, "cu")]
    return [
        *leading_axes,
        _create_axis("field", "python", row.python or spec.python, "py"),
        *(_create_axis("vary", name, versions, name) for name, versions in (spec.vary | row.vary).items()),
        _create_axis("field", "resolution", row.resolution or spec.resolution, ""),
        *(_create_axis("env", name, values, f"{name}.") for name, values in (spec.env | row.env).items()),
        _create_axis("field", "driver", row.driver or spec.driver, "driver"),
    ]


def _create_axis(
    kind: _AxisKind, key: str, values: Iterable[str | None], label_prefix: str, *, always_labelled: bool = False
) -> _Axis:
    distinct = list(dict.fromkeys(values)) or [None]
    if len(distinct) == 1 and not (always_labelled and distinct[0]):
        return _Axis(kind, key, {distinct[0]: ""})
    return _Axis(
        kind, key, {value: f"no-{key}" if value is None else label_prefix + _slugify(value) for value in distinct}
    )


def _format_pins(versions: Mapping[str, str]) -> Iterator[str]:
    return (name if version == "latest" else f"{name}=={version}" for name, version in versions.items())


def _slugify(value: str) -> str:
    return re.sub(r"[^\w.+-]", "_", value.replace("*", "x"), flags=re.ASCII) or "empty"


def _format_stack_name(row_name: str, labels: Iterable[str]) -> str:
    name = "-".join([row_name, *filter(None, labels)])
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 9]}-{compute_digest(name)[:8]}"
