"""Deleting a large folder, and taking that back."""

import hashlib
import random
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import OPERATOR_TOKEN, row, table, toolbooth

FILE_COUNTS = (5_000, 10_000, 20_000)
FILE_BYTES = 100_000
FILES_IN_FOLDER = 100
ROUNDS = 3
RAISED_LIMITS = """
server.hold_secs = 600
undo = { max_size_mb = 8192, max_change_mb = 4096 }
grants = [{ tools = ['delete_file'] }]
"""


@dataclass
class Round:
    delete_secs: float
    restore_secs: float
    peak_mib: float = 0


def grow(tree: Path, files: range) -> None:
    """No two files are equal, since the journal would keep those once."""
    for number in files:
        folder = tree / str(number // FILES_IN_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(random.Random(number).randbytes(FILE_BYTES))


def digest(tree: Path) -> str:
    """Covers each name, mode, time and byte."""
    total = hashlib.sha256()
    for path in sorted(tree.rglob("*")):
        status = path.stat()
        total.update(f"{path} {status.st_mode} {status.st_mtime_ns}".encode())
        if path.is_file():
            total.update(path.read_bytes())
    return total.hexdigest()


def timed(work: Callable[[], object], folder: Path) -> float:
    """Earlier writes go to the disk first, so that they do not count."""
    subprocess.run(["sync", "--file-system", folder], check=True)
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def with_toolbooth(tree: Path, scratch: Path) -> Round:
    before = digest(tree)
    with toolbooth(tree.parent, scratch, RAISED_LIMITS) as ours:
        delete_secs = timed(partial(ours.call, "delete_file", path=tree.name, recursive=True), scratch)
        if tree.exists():
            raise RuntimeError("the folder was not deleted")
        ours.connection.close()
        restore_secs = timed(partial(ours.ask, "/v1/undo", {"token": "agent"}, OPERATOR_TOKEN), scratch)
        peak_mib = ours.memory_mib("VmHWM")
    if digest(tree) != before:
        raise RuntimeError("the folder did not come back as it was")
    return Round(delete_secs, restore_secs, peak_mib)


def with_cp(tree: Path, scratch: Path) -> Round:
    def shell(line: str) -> None:
        subprocess.run(["sh", "-ec", line, "sh", tree, scratch / "backup"], check=True)

    delete_secs = timed(partial(shell, 'cp -a "$1" "$2"; sync --file-system "$2"; rm -r "$1"'), scratch)
    restore_secs = timed(partial(shell, 'cp -a "$2" "$1"; sync --file-system "$1"'), scratch)
    shell('rm -r "$2"')
    return Round(delete_secs, restore_secs)


def undo(workspace: Path, scratch: Path, _: Path) -> None:
    table("cp -a and sync")
    tree = workspace / "tree"
    peaks = []
    made = 0
    for count in FILE_COUNTS:
        grow(tree, range(made, count))
        made = count
        ours, peers = [], []
        for _round in range(ROUNDS):
            ours.append(with_toolbooth(tree, scratch))
            peers.append(with_cp(tree, scratch))
        size = f"{count:,} files of {count * FILE_BYTES / 1e9:g} GB"
        deletes = [statistics.median(each.delete_secs for each in side) for side in (ours, peers)]
        restores = [statistics.median(each.restore_secs for each in side) for side in (ours, peers)]
        row(f"Delete {size}", deletes[0], deletes[1], "s")
        row(f"Restore {size}", restores[0], restores[1], "s")
        peaks.append(f"{max(each.peak_mib for each in ours):.1f} MiB at {count:,} files")
    print(f"\nPeak memory over a delete and its undo: {', '.join(peaks)}.")
