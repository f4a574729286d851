"""Measures the release build beside its peers, and prints Markdown tables. docs/performance.md has the method."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from files import documents, large_files
from gate import gate
from harness import (
    OPERATOR_TOKEN,
    READ,
    Server,
    medians,
    open_terminal,
    output,
    processor,
    ripgrep,
    row,
    sync_secs,
    syncing,
    table,
    toolbooth,
)
from proxy import proxy
from review import review
from sidebar import sidebar
from targets import targets
from undo import undo


def calls(workspace: Path, scratch: Path, _: Path) -> None:
    with (workspace / "large.log").open("w") as log:
        log.writelines(f"{number:099}\n" for number in range(1, 1_000_001))
    table("open-terminal")
    with toolbooth(workspace, scratch) as ours, open_terminal(workspace, scratch) as theirs:
        body = {"path": "large.log", "offset": 500_000, "limit": 3}
        path = "/files/read?path=large.log&start_line=500000&end_line=500002"
        if ours.ask(READ, body)["output"]["content"] != theirs.ask(path)["content"]:
            raise RuntimeError("the answers to a read of three lines differ")
        rounds = [(ours.wrk(READ, body, 1, 20), theirs.wrk(path, None, 1, 20)) for _ in range(3)]
        mine, peers = (statistics.median(load.median_secs for load in side) for side in zip(*rounds, strict=True))
        row("Three lines from the middle of 100 MB, median", mine, peers, "ms")

    def start_secs(server: AbstractContextManager[Server]) -> float:
        with server as running:
            return running.start_secs

    starts = [[start_secs(start(workspace, scratch)) for _ in range(5)] for start in (toolbooth, open_terminal)]
    row("First start to first answer, median", statistics.median(starts[0]), statistics.median(starts[1]), "ms")


def trees(workspace: Path, scratch: Path, tree: Path) -> None:
    """Searching and masking, in one copy of the tree and in ten."""
    table("ripgrep")
    rg = partial(ripgrep, workspace)
    grant = "grants = [{ tools = ['run_shell_command'] }]\ncommands.sandbox = 'bubblewrap'"
    (scratch / "empty").mkdir()
    peaks = []
    for copies in (range(1), range(1, 10)):
        for copy in copies:
            subprocess.run(
                ["cp", "-al" if copy else "-a", workspace / "0" if copy else tree, workspace / str(copy)], check=True
            )
        with toolbooth(workspace, scratch, grant) as ours, toolbooth(scratch / "empty", scratch, grant) as bare:
            files = f"{len(rg('--files', '-uu')):,} files"
            search = partial(ours.call, "search", query="unreachable_unchecked", max_results=100_000)
            by_name = partial(ours.call, "search_files", pattern="*.md", max_results=100_000)
            grep, find = partial(rg, "-nF", "unreachable_unchecked"), partial(rg, "--files", "-g", "*.md")
            found = {f"{match['path']}:{match['line']}" for match in search()["matches"]}
            if not found or found != {":".join(line.split(":")[:2]) for line in grep()}:
                raise RuntimeError("search and rg find different lines")
            for what, works in [("`search`", (search, grep)), ("`search_files`", (by_name, find))]:
                mine, peers = medians(9, *works)
                row(f"{what}, {files}", mine, peers, "ms")
            # The daemon closes a connection that has been idle for 30 s.
            bare.connection.close()
            for what, command in [("a listed command", "echo"), ("one that may write", "true")]:
                runs = [partial(server.call, "run_shell_command", command=command) for server in (ours, bare)]
                listing = partial(subprocess.run, ["rg", "--files", "-uu", workspace], stdout=subprocess.DEVNULL)
                with_tree, without, peers = medians(9, *runs, listing)
                row(f"Time that the tree adds to {what}, {files}", with_tree - without, peers, "ms")
        with toolbooth(workspace, scratch) as fresh:
            fresh.call("search", query="no such words anywhere")
            peaks.append(f"{fresh.memory_mib('VmHWM'):.1f} MiB at {files}")
    print(f"\nPeak memory after searching all: {', '.join(peaks)}.")


def commands(workspace: Path, scratch: Path, _: Path) -> None:
    table("bare bwrap, plus two syncs")
    bwrap = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "echo", "hi"]
    with toolbooth(workspace, scratch, "commands.sandbox = 'bubblewrap'") as ours, syncing(scratch) as sync:
        echo, bare = partial(ours.call, "run_shell_command", command="echo hi"), partial(output, workspace, *bwrap)
        mine, between_syncs, alone = medians(300, echo, lambda: [work() for work in (sync, bare, sync)], bare)
        row("`echo`, with a sync before and after the peer", mine, between_syncs, "ms")
        row("`echo`, with the peer's syncs timed in a tight loop", mine, alone + 2 * sync_secs(scratch), "ms")


def log(workspace: Path, scratch: Path, _: Path) -> None:
    """Pages of the log at ten thousand calls and at a million."""
    for name in ("common", "rare"):
        (workspace / name).write_text("x\n")
    filters = [
        "tool=read_file",
        "tool=list_files",
        "outcome=not_found",
        "failed=true",
        "search=rare",
        "path=rare",
        "path=common",
        "token=agent&changed=true",
    ]
    with toolbooth(workspace, scratch) as ours:
        for _call in range(100):
            ours.call("list_files")
            ours.call("read_file", path="rare")
        times, made = [], 0.0
        for wanted in (10_000, 1_000_000):
            while made < wanted:
                made += ours.wrk(READ, {"path": "common"}, 32, 1).calls_per_sec
            files = len(list(Path(f"/proc/{ours.pid}/fd").iterdir()))
            print(
                f"\nAfter about {made:,.0f} calls: {ours.memory_mib('RssAnon'):.1f} MiB of its own, {files} open files."
            )
            times.append(
                medians(30, *(partial(ours.ask, f"/v1/calls?{query}", token=OPERATOR_TOKEN) for query in filters))
            )
        table("10,000 calls", "1,000,000 calls")
        for query, few, many in zip(filters, *times, strict=True):
            row(f"`/v1/calls?{query}`", many, few, "ms")
        before, started = ours.memory_mib("VmHWM"), time.perf_counter()
        records = ours.ask("/v1/audit/verify", token=OPERATOR_TOKEN)["records"]
        verified = time.perf_counter()
        ours.connection.request("GET", "/v1/audit", headers={"Authorization": f"Bearer {OPERATOR_TOKEN}"})
        lines = sum(1 for _line in ours.connection.getresponse())
        print(
            f"\nVerifying {records:,} records takes {verified - started:.1f} s, and exporting {lines:,} takes "
            f"{time.perf_counter() - verified:.1f} s. Peak memory is {before:.1f} MiB before, {ours.memory_mib('VmHWM'):.1f} MiB after."
        )


def main() -> None:
    every_part = (calls, trees, commands, gate, proxy, log, undo, review, documents, large_files, sidebar)
    parts: dict[str, Callable[[Path, Path, Path], None]] = {
        "targets": lambda workspace, scratch, tree: targets(workspace, scratch, tree, options.baseline),
        **{part.__name__: part for part in every_part},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tree", type=Path, required=True, help="a tree of about 20,000 files of Rust source")
    parser.add_argument("--documents", type=Path, help="a folder of PDF and Office files")
    parser.add_argument("--baseline", type=Path, help="an earlier build, to measure beside the targets")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    print(f"On {processor()}, with Linux {os.uname().release}.")
    for name in options.only or parts:
        if name == "documents" and not options.documents:
            print("\nReading documents is left out, since --documents is not given.")
            continue
        with tempfile.TemporaryDirectory(dir=Path(__file__).parent.parent / "target") as folder:
            scratch = Path(folder).resolve()
            (scratch / "workspace").mkdir()
            samples = options.documents if name == "documents" else options.tree
            parts[name](scratch / "workspace", scratch, samples)
    print(f"\nWriting 4 KiB and syncing it takes {sync_secs(scratch.parent) * 1000:.2f} ms.")


if __name__ == "__main__":
    main()
