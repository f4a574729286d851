"""Reading documents and taking uploads, beside open-terminal."""

import filecmp
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from harness import TOKEN, Refused, Server, medians, open_terminal, row, table, toolbooth
from samples import last_words, write_pdf, write_xlsx


def read_ours(server: Server, name: str) -> str:
    server.connection.close()
    output = server.call("read_file", path=name, as_text=True)
    parts = [output["content"]]
    while output["truncated"]:
        output = server.call("read_file", path=name, cursor=output["next_cursor"])
        parts.append(output["content"])
    return "".join(parts)


def read_theirs(server: Server, name: str) -> str:
    # It drops its connection after some refusals, so on both sides each file gets a new one.
    server.connection.close()
    return str(server.ask(f"/files/read?path={quote(name)}")["content"])


def read_each(read: Callable[[str], str], files: list[Path]) -> list[Path]:
    """Gives those that were not refused."""
    done = []
    for file in files:
        # A new time makes it a new version, so no cache has it.
        os.utime(file, ns=(time.time_ns(),) * 2)
        with suppress(Refused):
            read(file.name)
            done.append(file)
    return done


def documents(workspace: Path, scratch: Path, samples: Path) -> None:
    names = sorted(file.name for file in samples.iterdir() if file.suffix != ".json")
    files = [Path(shutil.copyfile(samples / name, workspace / name)) for name in names]
    table("open-terminal")
    with toolbooth(workspace, scratch) as ours, open_terminal(workspace, scratch) as theirs:
        readers = [partial(read_ours, ours), partial(read_theirs, theirs)]
        by_us, by_them = (read_each(read, files) for read in readers)
        by_both = [file for file in by_us if file in by_them]
        for what, chosen in [(f"All {len(files)} files", files), (f"The {len(by_both)} that both read", by_both)]:
            mine, peers = medians(9, *(partial(read_each, read, chosen) for read in readers))
            row(what, mine, peers, "ms")
    print(f"\ntoolbooth refuses {len(files) - len(by_us)}, and open-terminal {len(files) - len(by_them)}.")


@dataclass
class Cost:
    secs: float
    # The peaks of the server and of all processes below it, added up.
    mib: float
    server_mib: float


def peaks_below(pid: int) -> dict[int, float]:
    peaks: dict[int, float] = {}
    # A process can end while it is looked at.
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        peaks[pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                peaks |= peaks_below(int(child))
    return peaks


def cost_of(server: Server, work: Callable[[], object]) -> Cost:
    peaks: dict[int, float] = {}
    with ThreadPoolExecutor(1) as pool:
        started = time.perf_counter()
        working = pool.submit(work)
        while not working.done():
            peaks |= peaks_below(server.pid)
            wait([working], timeout=0.005)
        secs = time.perf_counter() - started
        working.result()
    peaks |= peaks_below(server.pid)
    return Cost(secs, sum(peaks.values()), peaks[server.pid])


def compare(
    what: str, workspace: Path, scratch: Path, our_work: Callable[[Server], None], their_work: Callable[[Server], None]
) -> None:
    """Each server is new, so that its peak is this work's."""
    with toolbooth(workspace, scratch, "approvals.mode = 'auto'") as ours:
        mine = cost_of(ours, partial(our_work, ours))
    with open_terminal(workspace, scratch) as theirs:
        peers = cost_of(theirs, partial(their_work, theirs))
    row(f"{what}, time", mine.secs, peers.secs, "s")
    row(f"{what}, peak memory ({mine.server_mib:.0f} MiB in the daemon)", mine.mib, peers.mib, "MiB")


def read_to_end(read: Callable[[Server, str], str], name: str, count: int, server: Server) -> None:
    if last_words(count) not in read(server, name):
        raise RuntimeError(f"{name}: its end is missing")


def upload(route: str, options: list[str], server: Server) -> None:
    url = f"http://127.0.0.1:{server.port}{route}"
    subprocess.check_output(["curl", "-fsS", "-H", f"Authorization: Bearer {TOKEN}", *options, url])


def large_files(workspace: Path, scratch: Path, _: Path) -> None:
    table("open-terminal")
    for what, name, write, counts in [
        ("A PDF of {:,} pages", "long.pdf", write_pdf, (100, 1000)),
        ("A sheet of {:,} rows", "long.xlsx", write_xlsx, (50_000, 500_000)),
    ]:
        for count in counts:
            write(workspace / name, count)
            works = (partial(read_to_end, read, name, count) for read in (read_ours, read_theirs))
            compare(what.format(count), workspace, scratch, *works)

    source = scratch / "source.bin"
    to_us = partial(upload, "/v1/files/ours.bin", ["-T", str(source)])
    to_them = partial(upload, f"/files/upload?directory={quote(str(workspace))}", ["-F", f"file=@{source}"])
    for megabytes in (100, 1000):
        with source.open("wb") as file:
            file.writelines(os.urandom(1_000_000) for _ in range(megabytes))
        os.sync()
        compare(f"An upload of {megabytes:,} MB", workspace, scratch, to_us, to_them)
        for copy in (workspace / "ours.bin", workspace / source.name):
            if not filecmp.cmp(source, copy, shallow=False):
                raise RuntimeError(f"{copy.name} differs from what was sent")
            copy.unlink()
