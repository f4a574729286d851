"""Starting the servers, and measuring them."""

import http.client
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

PROGRAM = Path(__file__).parent.parent / "target/release/toolbooth"
READ = "/v1/tools/read_file/call"
TOKEN = "benchmark-token"
OPERATOR_TOKEN = "benchmark-operator"
# The guards stay on, with limits above what wrk reaches.
SETTINGS = "limits = { calls_per_minute = 100000000, repeat_limit = 100000000, max_output_kb = 4096 }\n"

WRK_SCRIPT = """
wrk.method, wrk.body = os.getenv("METHOD"), os.getenv("BODY")
done = function(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout + summary.errors.connect
  io.write(string.format("\\n%f %f %d", summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e6, failed))
end
"""


class Refused(RuntimeError):
    """A reply with another status than 200."""


class Load(NamedTuple):
    calls_per_sec: float
    median_secs: float


def status_mib(pid: int, name: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name)) / 1024


def process_tree(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return [pid, *(member for child in children for member in process_tree(child))]


@dataclass
class Server:
    pid: int
    port: int
    start_secs: float
    connection: http.client.HTTPConnection

    def ask(self, path: str, body: object = None, token: str = TOKEN) -> Any:
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.connection.request(method, path, text, headers)
        reply = self.connection.getresponse()
        if reply.status != 200:
            raise Refused(f"{path}: {reply.status} {reply.read()!r}")
        return json.load(reply)

    def call(self, tool: str, **arguments: object) -> Any:
        return self.ask(f"/v1/tools/{tool}/call", arguments)["output"]

    def memory_mib(self, name: str) -> float:
        return status_mib(self.pid, name)

    def anonymous_mib(self) -> float:
        """Of the server and all the processes that it has started."""
        return sum(status_mib(pid, "RssAnon") for pid in process_tree(self.pid))

    def wrk(self, path: str, body: object, connections: int, secs: int) -> Load:
        request = {"METHOD": "GET"} if body is None else {"METHOD": "POST", "BODY": json.dumps(body)}
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            print(WRK_SCRIPT, file=script, flush=True)
            options = ["-t1", f"-c{connections}", f"-d{secs}s", "--timeout", "30s", "-s", script.name]
            command = ["wrk", *options, "-H", f"Authorization: Bearer {TOKEN}", f"http://127.0.0.1:{self.port}{path}"]
            rate, median, failed = subprocess.check_output(command, env=os.environ | request).splitlines()[-1].split()
        if int(failed):
            raise RuntimeError(f"{path}: {int(failed)} requests failed")
        if not float(rate):
            raise RuntimeError(f"{path}: no request was answered in {secs} s")
        self.connection.close()
        return Load(float(rate), float(median))


@contextmanager
def serving(command: Callable[[int], Sequence[str | Path]], health: str, variables: dict[str, str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command(port), env=os.environ | variables, stdout=quiet, stderr=quiet) as process:
        server = Server(process.pid, port, 0, http.client.HTTPConnection("127.0.0.1", port, timeout=120))
        try:
            while not server.start_secs:
                try:
                    server.ask(health)
                    server.start_secs = time.perf_counter() - started
                except ConnectionError:
                    if process.poll() is not None:
                        raise
                    server.connection.close()
                    time.sleep(0.002)
            yield server
        finally:
            server.connection.close()
            process.terminate()


@contextmanager
def toolbooth(workspace: Path, scratch: Path, settings: str = "", program: Path = PROGRAM) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        Path(folder, "settings.toml").write_text(SETTINGS + settings)
        options = ["--workspace", str(workspace), "--data-dir", f"{folder}/data", "--config", f"{folder}/settings.toml"]
        tokens = {"TOOLBOOTH_AGENT_TOKEN": TOKEN, "TOOLBOOTH_OPERATOR_TOKEN": OPERATOR_TOKEN}
        with serving(
            lambda port: [program, "serve", "--listen", f"127.0.0.1:{port}", *options], "/healthz", tokens
        ) as server:
            yield server


def open_terminal(workspace: Path, scratch: Path) -> AbstractContextManager[Server]:
    options = ["--host", "127.0.0.1", "--api-key", TOKEN, "--cwd", str(workspace)]
    logs = {"OPEN_TERMINAL_LOG_DIR": str(scratch / "logs")}
    return serving(lambda port: ["open-terminal", "run", "--port", str(port), *options], "/health", logs)


def medians(runs: int, *works: Callable[[], object]) -> list[float]:
    """The works take turns, so that a busy moment slows all alike. The first round only warms up."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(runs + 1):
        for work, taken in zip(works, times, strict=True):
            started = time.perf_counter()
            work()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in times]


@contextmanager
def syncing(folder: Path) -> Iterator[Callable[[], None]]:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:

        def write_and_sync() -> None:
            os.pwrite(file.fileno(), b"x" * 4096, 0)
            os.fsync(file)

        yield write_and_sync


def sync_secs(folder: Path) -> float:
    with syncing(folder) as sync:
        return medians(500, sync)[0]


def output(folder: Path, *command: str) -> list[str]:
    printed = subprocess.check_output(command, cwd=folder, stdin=subprocess.DEVNULL)
    return printed.decode(errors="replace").split("\n")[:-1]


def ripgrep(folder: Path, *arguments: str) -> list[str]:
    """With the options that make it read the same files as `search`."""
    return output(folder, "rg", "--hidden", "--no-require-git", "--no-ignore-global", "--no-ignore-parent", *arguments)


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    name = facts.get("model name", os.uname().machine)
    return f"{len(os.sched_getaffinity(0))} cores of {name}, family {facts.get('cpu family', 'unknown')}"


def figure(value: float, unit: str) -> str:
    """A time is given in seconds."""
    shown = value * 1000 if unit == "ms" else value
    decimals = 0 if shown >= 100 else 2 if shown >= 1 else 3
    return f"{shown:,.{decimals}f} {unit}"


def row(what: str, ours: float, theirs: float, unit: str) -> None:
    print(f"| {what} | {figure(ours, unit)} | {figure(theirs, unit)} | {ours / theirs:.3g} |", flush=True)


def table(peer: str, ours: str = "toolbooth") -> None:
    print(f"\n| | {ours} | {peer} | Ratio |\n|---|---|---|---|")
