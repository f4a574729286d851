"""Serves a package for pip, npm and Cargo and a git repository, in clear and over TLS. It prints both ports."""

import functools
import hashlib
import http.server
import io
import json
import pathlib
import ssl
import subprocess
import tarfile
import threading
import zipfile


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def wheel():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("demo.py", "installed")
        archive.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        archive.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("demo-1.0.dist-info/RECORD", "")
    return buffer.getvalue()


def publish(folder, url):
    manifest = {"name": "demo", "version": "1.0.0"}
    crate = tarball(
        {
            "demo-1.0.0/Cargo.toml": '[package]\nname = "demo"\nversion = "1.0.0"\n',
            "demo-1.0.0/src/lib.rs": "installed",
        }
    )
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{url}/demo.tgz"}}}
    index = {"name": "demo", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    files = {
        "simple/demo/demo-1.0-py3-none-any.whl": wheel(),
        "npm/demo": json.dumps({"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": versions}).encode(),
        "demo.tgz": tarball({"package/package.json": json.dumps(manifest), "package/index.js": "installed"}),
        "cargo/config.json": json.dumps({"dl": f"{url}/crates"}).encode(),
        "cargo/de/mo/demo": json.dumps(index).encode(),
        "crates/demo/1.0.0/download": crate,
        "repo/file": b"installed",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    steps = "git init -q && git add . && git -c user.name=A -c user.email=a@example.com commit -qm. && git update-server-info"
    subprocess.run(steps, shell=True, check=True, cwd=folder / "repo")


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


for scheme in ("http", "https"):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=scheme))
    if scheme == "https":
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain("server.pem")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    publish(pathlib.Path(scheme), f"{scheme}://localhost:{server.server_port}")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
threading.Event().wait()
