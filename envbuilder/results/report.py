"""Write report/. To add a format, write a module in writers/ and list its function in `REPORT_FORMATS`."""

from collections.abc import Callable, Mapping
from pathlib import Path

from envbuilder.results.document import format_json, format_schema
from envbuilder.results.public_copy import PublicCopy
from envbuilder.results.report_directory import require_own_files, write_own_files
from envbuilder.results.table import Table
from envbuilder.results.writers.csv import format_csv
from envbuilder.results.writers.junit import format_junit
from envbuilder.results.writers.markdown import format_markdown
from envbuilder.results.writers.site import format_page

# By file name. Each function receives the redacted table and returns the file's text.
REPORT_FORMATS: dict[str, Callable[[Table], str]] = {
    "index.html": format_page,
    "table.md": format_markdown,
    "results.json": lambda table: format_json(table) + "\n",
    "results.csv": format_csv,
    "junit.xml": format_junit,
    "results.schema.json": lambda _: format_schema(),
}


def claim_report_directory(directory: Path) -> None:
    """Raise `InputError` if a report would replace a file of the user's in `directory`."""
    require_own_files(directory, REPORT_FORMATS)


def write_report(table: Table, directory: Path, secrets: Mapping[str, str] = {}) -> None:
    claim_report_directory(directory)
    public = PublicCopy(table, directory, secrets)
    write_own_files(directory, {name: format_file(public.table) for name, format_file in REPORT_FORMATS.items()})
    public.remove_outdated_logs()
