"""The current URL of a locked package. It is a separate module so that workers do not import the index clients."""

from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.clients.index_urls import get_default_conda_channel
from envbuilder.resolution.model import CondaPackage, Wheel
from envbuilder.util.download import PackageDownload


def locate_package(clients: Clients, package: CondaPackage | Wheel) -> PackageDownload:
    if isinstance(package, CondaPackage):
        url = f"{clients.urls.conda_mirror or get_default_conda_channel()}/{package.subdir}/{package.file}"
    else:
        url = clients.index.find_file_url(package.name, package.file, package.vendor, package.page)
    return PackageDownload(url, package.file, package.sha256, isinstance(package, CondaPackage))
