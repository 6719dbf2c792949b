"""Render docs/gpu-support.md, the table of catalogued releases and the GPUs that they run on."""

import itertools

from packaging.version import Version

from envbuilder.analysis.binaries.catalogue import CatalogueEntry, load_catalogue
from envbuilder.analysis.prediction.predictor import predict_workload
from envbuilder.analysis.prediction.stack_binaries import StackBinaries
from envbuilder.util.files import render_template

FRAMEWORKS = ("torch", "tensorflow", "jax", "cupy", "dgl")
ARCHS = [f"sm_{number}" for number in (35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120)]
VERDICT_LABELS = {"works": "yes", "slow-start": "JIT", "at-risk": "risk", "fails": "-", "unknown": "?"}


def render_support_page() -> str:
    return render_template("gpu-support.md.j2", archs=ARCHS, tables={name: _create_rows(name) for name in FRAMEWORKS})


def _create_rows(framework: str) -> list[list[str]]:
    """Return the table of `framework`. Consecutive releases with the same cells share a row."""

    def format_package(entry: CatalogueEntry) -> str:
        source = entry.build.build_source
        return entry.build.name + (f"[{source.extra}]" if source and source.extra else "")

    def format_cells(entry: CatalogueEntry) -> list[str]:
        stack = StackBinaries.from_catalogue([entry])
        labels = [VERDICT_LABELS[predict_workload(stack, arch).verdict] for arch in ARCHS]
        return [format_package(entry), entry.build.cuda or "", stack.oldest_driver or "", *labels]

    entries = [entry for entry in load_catalogue().get_entries(framework) if entry.build.cuda]
    entries.sort(key=lambda entry: (format_package(entry), Version(entry.build.version)))
    rows = []
    for (name, *rest), group in itertools.groupby(entries, key=format_cells):
        versions = [entry.build.version for entry in group]
        rows.append([f"`{name}`", " to ".join(dict.fromkeys([versions[0], versions[-1]])), *rest])
    return rows
