"""A package index on loopback, which replaces the vendors' indexes and can inject faults."""

import contextlib
import hashlib
import http.server
import io
import threading
import zipfile
from functools import cache
from importlib.metadata import distribution
from urllib.parse import quote, unquote

# The `test` dependency group installs these, with all that they require.
TOOLS = ("pytest", "iniconfig", "packaging", "pluggy", "pygments", "nose2", "pip", "setuptools", "wheel")
INSTALLER_FILES = {"RECORD", "INSTALLER", "REQUESTED"}


def create_wheel(name, version, requires=(), tag="py3-none-any", source="", binaries=()):
    stem = f"{name.replace('-', '_')}-{version}"
    files = {
        f"{name.replace('-', '_')}/__init__.py": f"__version__ = {version!r}\n{source}",
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {requirement}\n" for requirement in requires),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files |= {f"{name.replace('-', '_')}/{path.name}": path.read_bytes() for path in binaries}
    return pack_wheel(stem, tag, files)


def pack_wheel(stem, tag, files):
    """Return the file name and content of a wheel that holds `files` and their RECORD."""
    files = files | {f"{stem}.dist-info/RECORD": "".join(f"{path},,\n" for path in files)}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{stem}-{tag}.whl", content.getvalue()


@cache
def repack_distribution(name):
    """Return the file name and content of a wheel made from the installed pure-Python distribution `name`."""
    installed = distribution(name)
    files = {
        str(path): path.read_binary()
        for path in installed.files
        if path.parts[0] != ".." and path.suffix != ".pyc" and path.name not in INSTALLER_FILES
    }
    return pack_wheel(f"{name}-{installed.version}", "py3-none-any", files)


class LoopbackIndex:
    def __init__(self):
        self.pages = {}
        self.fixed_response = None
        self.requests = []
        # For each path, the faults of its next GETs: a status, "cut" (half is sent), or an Event that delays the rest.
        self.faults = {}
        self.supports_ranges = False
        index = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                path = unquote(self.path)
                fault = index.faults[path].pop(0) if self.command == "GET" and index.faults.get(path) else None
                index.requests.append((self.command, path))
                status, body = index.fixed_response or ((200, index.pages[path]) if path in index.pages else (404, b""))
                if isinstance(fault, int):
                    status, body = fault, b""
                if status == 200 and index.supports_ranges and "Range" in self.headers:
                    status, body = 206, body[int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) :]
                self.send_response(status)
                self.send_header("Content-Type", "application/zip" if path.endswith(".whl") else "text/html")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Cache-Control", "max-age=600" if path.endswith(".whl") else "no-cache")
                self.end_headers()
                if self.command == "GET":
                    with contextlib.suppress(ConnectionError):
                        self.wfile.write(body[: len(body) // 2])
                        if isinstance(fault, threading.Event):
                            fault.wait(120)
                        if fault != "cut":
                            self.wfile.write(body[len(body) // 2 :])

            do_HEAD = do_CONNECT = do_GET

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def add_wheel(self, page, name, version, with_hash=True, **details):
        return self.add_file(page, *create_wheel(name, version, **details), with_hash)

    def add_file(self, page, file, content, with_hash=True):
        self.pages[f"/files/{file}"] = content
        fragment = f"#sha256={hashlib.sha256(content).hexdigest()}" if with_hash else ""
        link = f'<a href="/files/{quote(file)}{fragment}">{file}</a>\n'
        self.pages[page] = self.pages.get(page, b"") + link.encode()
        return f"/files/{file}"

    def publish(self, name, version, **details):
        return self.add_wheel(f"/simple/{name}/", name, version, **details)

    def publish_tools(self):
        """Publish the installed release of each of TOOLS."""
        for name in TOOLS:
            self.add_file(f"/simple/{name}/", *repack_distribution(name))

    def close(self):
        self.server.shutdown()
        self.server.server_close()
