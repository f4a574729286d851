"""Commands behind the write gate, beside the same commands under a bare bubblewrap."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Server, medians, row, table, toolbooth

SETTINGS = "grants = [{ tools = ['run_shell_command'] }]\ncommands.sandbox = 'bubblewrap'"
FILES = 6000
ROUNDS = 9
GIT = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0"
UNPACK = "tar xf ../files.tar"

# What is timed, and what must be done before it in an empty folder.
WORKS = [
    ("Unpacking", UNPACK, "true"),
    ("Editing", "find . -type f -exec sed -i 1s/^/x/ {} +", UNPACK),
    ("Committing", f"{GIT} add -A && {GIT} commit -qm all", f"{UNPACK} && git init -q"),
    ("Removing", "rm -r ./*", UNPACK),
]

UNDER_A_TIMER = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
lost = 0
for call in [os.mkdir, os.rmdir] * 10_000:
    while True:
        try:
            call("folder")
            break
        except InterruptedError:
            lost += 1
signal.setitimer(signal.ITIMER_REAL, 0)
print(lost)
"""
BESIDE_CHILDREN = "n=0; for i in $(seq 3000); do true & { echo $i > file; } 2>&1 || n=$((n + 1)); done; wait; echo $n"


def gated(server: Server, command: str, folder: str) -> str:
    output = server.call("run_shell_command", command=command, cwd=folder)
    if output["exit_code"] != 0 or not output["changes"]["undoable"]:
        raise RuntimeError(f"{command}: {output}")
    return str(output["stdout"])


def bare(folder: Path, command: str) -> None:
    system = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    work = ["--bind", str(folder), str(folder), "--chdir", str(folder)]
    subprocess.run(["bwrap", "--unshare-all", *system, *work, "sh", "-c", command], check=True)


def compare(server: Server, folder: Path, what: str, command: str, preparation: str) -> None:
    """The two take turns, each on a fresh folder that is all on the disk."""
    works: list[Callable[[], object]] = [partial(gated, server, command, folder.name), partial(bare, folder, command)]
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for work, taken in zip(works, times, strict=True):
            subprocess.run(
                f"rm -rf '{folder}' && mkdir '{folder}' && cd '{folder}' && {preparation}", shell=True, check=True
            )
            os.sync()
            server.connection.close()
            started = time.perf_counter()
            work()
            taken.append(time.perf_counter() - started)
    row(what, statistics.median(times[0]), statistics.median(times[1]), "ms")


def pack_sources(tree: Path, archive: Path) -> None:
    """A seeded choice of the tree's Rust files, of up to 32 KiB each."""
    sources = sorted(path for path in tree.rglob("*.rs") if path.stat().st_size <= 32 * 1024)
    chosen = sorted(random.Random(7420).sample(sources, FILES))
    names = "\n".join(str(path.relative_to(tree)) for path in chosen)
    subprocess.run(["tar", "cf", archive, "-C", tree, "-T", "-"], input=names.encode(), check=True)
    folders = {folder for path in chosen for folder in path.relative_to(tree).parents}
    print(f"\nThe files hold {sum(path.stat().st_size for path in chosen) / 1e6:.0f} MB in {len(folders):,} folders.")


def write_c_project(folder: Path) -> None:
    """Thirty files of twenty small functions each."""
    folder.mkdir()
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    for file in range(30):
        functions = [
            f'void f{file}_{n}(char *s) {{ for (size_t i = 0; i < strlen(s); i++) printf("%d", s[i] * {n}); }}'
            for n in range(20)
        ]
        (folder / f"{file}.c").write_text("\n".join(["#include <stdio.h>", "#include <string.h>", *functions]))


def fill_with_secrets(workspace: Path) -> None:
    """40,000 files in 2,000 folders, of which 200 hold a secret, in 20 repositories."""
    for project in range(20):
        subprocess.run(["git", "init", "-q", workspace / f"project{project}"], check=True)
        for number in range(100):
            folder = workspace / f"project{project}/part{number // 10}/module{number}"
            folder.mkdir(parents=True)
            for name in range(20):
                (folder / f"file{name}.txt").touch()
            if number % 10 == 0:
                (folder / ".env").write_text("SECRET=1\n")


def gate(workspace: Path, scratch: Path, tree: Path) -> None:
    folder = workspace / "work"
    pack_sources(tree.resolve(), workspace / "files.tar")
    table("bare bwrap")
    with toolbooth(workspace, scratch, SETTINGS) as ours:
        write_c_project(workspace / "sources")
        compare(ours, folder, "A compile", "for c in *.c; do cc -O2 -c $c; done && cc *.o", "cp ../sources/* .")
        for what, command, preparation in WORKS:
            compare(ours, folder, f"{what} {FILES:,} files", command, preparation)
        measure_signals(ours, workspace)

    crowded = scratch / "crowded"
    fill_with_secrets(crowded)
    table("`rg --files -uu`")
    with toolbooth(crowded, scratch, SETTINGS) as ours:
        listing = partial(subprocess.run, ["rg", "--files", "-uu", crowded], stdout=subprocess.DEVNULL, check=True)
        mine, peers = medians(49, partial(gated, ours, "true", "."), listing)
        row("`true` among 40,000 files, 200 secrets and 20 repositories", mine, peers, "ms")


def measure_signals(server: Server, workspace: Path) -> None:
    (workspace / "timer.py").write_text(UNDER_A_TIMER)
    for load in (0, len(os.sched_getaffinity(0))):
        spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(load)]
        try:
            timer = gated(server, "/usr/bin/python3 timer.py", ".").split()[-1]
            shell = gated(server, BESIDE_CHILDREN, ".").split()[-1]
        finally:
            for spinner in spinners:
                spinner.kill()
                spinner.wait()
        print(
            f"\nBeside {load} busy processes, a signal interrupts {timer} of 20,000 calls under a 100 Hz timer, "
            f"and {shell} of 3,000 redirections beside exiting children."
        )
