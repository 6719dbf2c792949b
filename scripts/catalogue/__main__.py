"""usage: python -m scripts.catalogue [--page-only]

Run it in a checkout. It measures the catalogue again, and writes docs/gpu-support.md from it.
"""

import sys

from envbuilder.analysis.binaries.catalogue import CATALOGUE_FILE
from envbuilder.cli.progress import show_progress
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.util.files import PACKAGE_DIRECTORY, write_text_atomically
from scripts.catalogue.measure import measure_releases, write_catalogue
from scripts.catalogue.page import render_support_page

if "--page-only" not in sys.argv:
    with open_clients() as clients, show_progress() as progress:
        write_catalogue(measure_releases(clients, progress), CATALOGUE_FILE)
write_text_atomically(PACKAGE_DIRECTORY.parent / "docs/gpu-support.md", render_support_page())
