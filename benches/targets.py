"""The headline figures, each beside its peer and, if one is given, an earlier build."""

import itertools
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import PROGRAM, READ, Server, figure, medians, open_terminal, output, ripgrep, toolbooth

SETTINGS = "grants = [{ tools = ['edit_file', 'run_shell_command'] }]\ncommands.sandbox = 'bubblewrap'"
KIBIBYTE = ("x" * 63 + "\n") * 16
BARE_TRUE = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
LOAD_SECS = 5


def report(what: str, figures: Sequence[float], unit: str, peer: str, target: float) -> None:
    """`figures` has toolbooth's first and the peer's last. Only for calls a second is more better."""
    ratio = figures[0] / figures[-1]
    is_met = ratio >= target if unit == "calls/s" else ratio <= target
    cells = [figure(value, unit) for value in figures]
    verdict = "" if is_met else ": missed"
    print(f"| {what} | {' | '.join(cells)}, {peer} | {ratio:.3g} | {target:.3g}{verdict} |", flush=True)


def idle_memory(builds: list[Server], peer: Server) -> None:
    time.sleep(2)
    figures = [server.anonymous_mib() for server in (*builds, peer)]
    report("Idle anonymous memory, helpers included", figures, "MiB", "open-terminal", 1 / 5)


def reads(workspace: Path, builds: list[Server], peer: Server) -> None:
    (workspace / "small.txt").write_text(KIBIBYTE)
    peers_path = "/files/read?path=small.txt"
    answers = [build.call("read_file", path="small.txt")["content"] for build in builds]
    if {*answers, peer.ask(peers_path)["content"]} != {KIBIBYTE}:
        raise RuntimeError("the answers to a read differ")
    loads = [partial(build.wrk, READ, {"path": "small.txt"}) for build in builds]
    loads.append(partial(peer.wrk, peers_path, None))

    rounds = [[load(32, LOAD_SECS).calls_per_sec for load in loads] for _ in range(3)]
    rates = [statistics.median(side) for side in zip(*rounds, strict=True)]
    report("Read 1 KiB, 32 connections", rates, "calls/s", "open-terminal", 50)

    rounds = [[load(1, LOAD_SECS).median_secs for load in loads] for _ in range(3)]
    times = [statistics.median(side) for side in zip(*rounds, strict=True)]
    report("Read 1 KiB, one connection, median", times, "ms", "open-terminal", 1 / 6)


def edit_by_tool(server: Server, name: str, old: str, new: str) -> None:
    if "call_id" not in server.call("edit_file", path=name, edits=[{"old_text": old, "new_text": new}]):
        raise RuntimeError("an edit cannot be undone")


def edit_by_peer(server: Server, name: str, old: str, new: str) -> None:
    server.ask("/files/replace", {"path": name, "replacements": [{"target": old, "replacement": new}]})


def counting_up(file: Path, edit: Callable[[str, str, str], None]) -> Callable[[], None]:
    """Each edit gives the file contents that it never had, so the journal has to keep each of them."""
    file.write_text(f"<0>\n{KIBIBYTE}")
    marks = itertools.pairwise(f"<{number}>" for number in itertools.count())
    return lambda: edit(file.name, *next(marks))


def edits(workspace: Path, builds: list[Server], peer: Server) -> None:
    editors = [partial(edit_by_tool, build) for build in builds] + [partial(edit_by_peer, peer)]
    files = [workspace / f"edited-{number}.txt" for number in range(len(editors))]
    times = medians(1000, *map(counting_up, files, editors))
    if {file.read_text() for file in files} != {f"<1001>\n{KIBIBYTE}"}:
        raise RuntimeError("the edited files differ")
    report("A small edit, durable and undoable", times, "ms", "open-terminal", 1)


def commands(workspace: Path, builds: list[Server]) -> None:
    runs = [partial(build.call, "run_shell_command", command="true") for build in builds]
    if not runs[0]()["changes"]["undoable"]:
        raise RuntimeError("the gate is off")
    times = medians(300, *runs, partial(output, workspace, *BARE_TRUE))
    report("`true`, with the gate on", times, "ms", "bare `bwrap`", 1.5)


def searches(workspace: Path, tree: Path, builds: list[Server]) -> None:
    subprocess.run(["cp", "-a", tree, workspace / "tree"], check=True)
    query = "unreachable_unchecked"
    works = [partial(build.call, "search", query=query, max_results=100_000) for build in builds]
    grep = partial(ripgrep, workspace, "-nF", query)
    found = {f"{match['path']}:{match['line']}" for match in works[0]()["matches"]}
    if not found or found != {":".join(line.split(":")[:2]) for line in grep()}:
        raise RuntimeError("search and rg find different lines")
    files = len(ripgrep(workspace, "--files", "-uu"))
    report(f"`search` in {files:,} files", medians(9, *works, grep), "ms", "ripgrep", 1)


def targets(workspace: Path, scratch: Path, tree: Path, baseline: Path | None) -> None:
    programs = [PROGRAM, baseline] if baseline else [PROGRAM]
    columns = ["toolbooth", "Baseline"][: len(programs)] + ["Peer", "Ratio", "Target"]
    print(f"\n| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    with ExitStack() as servers:
        builds = [servers.enter_context(toolbooth(workspace, scratch, SETTINGS, program)) for program in programs]
        peer = servers.enter_context(open_terminal(workspace, scratch))
        parts = [
            partial(idle_memory, builds, peer),
            partial(reads, workspace, builds, peer),
            partial(edits, workspace, builds, peer),
            partial(commands, workspace, builds),
            partial(searches, workspace, tree, builds),
        ]
        for part in parts:
            # A server closes a connection that has been idle for long.
            for server in (*builds, peer):
                server.connection.close()
            part()
