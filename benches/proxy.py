"""A large download through a command's proxy, beside the same download with no sandbox."""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import Server, medians, row, table, toolbooth

BYTES = 500_000_000


@contextmanager
def serving_file(path: Path) -> Iterator[str]:
    """Gives the host. The server uses sendfile, so it is not what limits the download."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200)
            self.send_header("Content-Length", str(BYTES))
            self.end_headers()
            with path.open("rb") as file:
                self.connection.sendfile(file)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def check(size: str) -> None:
    if size != str(BYTES):
        raise RuntimeError(f"the download has {size!r} bytes")


def directly(arguments: list[str]) -> None:
    check(subprocess.check_output(["curl", "--noproxy", "*", *arguments], text=True))


def through(server: Server, arguments: list[str]) -> None:
    check(server.call("run_shell_command", command="curl", args=arguments, network="hosts")["stdout"])


def proxy(workspace: Path, scratch: Path, _: Path) -> None:
    megabyte = os.urandom(1_000_000)
    with (scratch / "download").open("wb") as file:
        file.writelines(megabyte for _ in range(BYTES // len(megabyte)))
        os.fsync(file)
    table("curl alone")
    peaks = []
    with serving_file(scratch / "download") as host:
        arguments = ["-sS", "-o", "/dev/null", "-w", "%{size_download}", f"http://{host}/"]
        for tier in ("bubblewrap", "landlock"):
            settings = f"""
                commands.sandbox = '{tier}'
                web.allow_private_hosts = ['{host}']
                grants = [
                    {{ tools = ['run_shell_command'] }},
                    {{ tools = ['run_shell_command'], network = 'hosts', hosts = ['{host}'] }},
                ]"""
            with toolbooth(workspace, scratch, settings) as ours:
                ours.call("run_shell_command", command="true", network="hosts")
                before = ours.memory_mib("VmHWM")
                plain = partial(through, ours, arguments)
                tunnel = partial(through, ours, ["--proxytunnel", *arguments])
                *mine, peers = medians(15, plain, tunnel, partial(directly, arguments))
                for way, secs in zip(("a plain request", "a `CONNECT` tunnel"), mine, strict=True):
                    row(f"500 MB by {way}, {tier}", secs, peers, "ms")
                peaks.append(f"from {before:.1f} to {ours.memory_mib('VmHWM'):.1f} MiB under {tier}")
    print(f"\nThe daemon's peak memory went {', and '.join(peaks)}.")
