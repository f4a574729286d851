"""Opening the review of a night's work."""

import random
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness import OPERATOR_TOKEN, Server, medians, row, table, toolbooth

CALLS = 5_000
FILES = 2_000
LINES_IN_FILE = 200
CALLS_FOR_EACH_COMMAND = 10
RUNS = 10


def name_of(number: int) -> str:
    return f"src/{number // 50}/{number}.py"


def make_project(workspace: Path) -> None:
    for number in range(FILES):
        path = workspace / name_of(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{number}_{line} = compute({line})\n" for line in range(LINES_IN_FILE)))


def work_all_night(ours: Server) -> None:
    """Each file is changed at least once. One call in ten is a command, and the others are edits."""
    chance = random.Random(7420)
    for call in range(CALLS):
        number = call if call < FILES else chance.randrange(FILES)
        line = f"value_{number}_{chance.randrange(LINES_IN_FILE)} ="
        if call % CALLS_FOR_EACH_COMMAND:
            edits = [{"old_text": line, "new_text": f"# Call {call}.\n{line}"}]
            ours.call("edit_file", path=name_of(number), edits=edits)
        else:
            ours.call("run_shell_command", command=f"sed -i 's/^{line}/# Call {call}.\\n&/' {name_of(number)}")


def first_page(ours: Server) -> Any:
    return ours.ask("/v1/changes?token=agent", token=OPERATOR_TOKEN)


def all_pages(ours: Server) -> list[Any]:
    files, cursor = [], ""
    while cursor is not None:
        page = ours.ask(f"/v1/changes?token=agent&limit=1000&cursor={cursor}", token=OPERATOR_TOKEN)
        files += page["files"]
        cursor = page["next"]
    return files


def review(workspace: Path, scratch: Path, _: Path) -> None:
    make_project(workspace)
    before = shutil.copytree(workspace, scratch / "before")

    def git_diff() -> None:
        subprocess.run(["git", "diff", "--no-index", before, workspace], stdout=subprocess.DEVNULL, check=False)

    with toolbooth(workspace, scratch, "approvals.mode = 'auto'") as ours:
        work_all_night(ours)
        files = all_pages(ours)
        if len(files) != FILES or sum(file["added"] for file in files) != CALLS:
            raise RuntimeError("the review does not have one added line for each call")
        opening, whole, peer = medians(RUNS, lambda: first_page(ours), lambda: all_pages(ours), git_diff)
    table("git diff --no-index")
    row("The summary and the first 100 files", opening, peer, "ms")
    row(f"All {FILES:,} files", whole, peer, "ms")
