"""Open WebUI's sidebar in a large folder, beside open-terminal."""

import subprocess
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from harness import Server, medians, open_terminal, row, table, toolbooth

FILES = 20_000


def names(server: Server, route: str, field: str) -> list[str]:
    # open-terminal closes a connection that waits while the other server has its turn.
    server.connection.close()
    return sorted(entry["name"] for entry in server.ask(route)[field] if entry["name"] != ".git")


def sidebar(workspace: Path, scratch: Path, _: Path) -> None:
    # open-terminal leaves out what git ignores, and the workspace lies in this project's target/.
    subprocess.run(["git", "init", "-q", workspace], check=True)
    for number in range(FILES):
        (workspace / f"note-{number:05}.txt").write_text(f"This is entry {number:05}.\n")
    folder = str(workspace)
    table("open-terminal")
    with toolbooth(workspace, scratch) as ours, open_terminal(workspace, scratch) as theirs:
        for what, route, query, field, count in [
            ("Open the folder", "list", {"directory": folder}, "entries", FILES),
            ("Find a name for an @-mention", "search", {"path": folder, "query": "note-1999"}, "results", 10),
            ("Search names and contents", "matches", {"path": folder, "query": "entry 1999"}, "results", 10),
        ]:
            request = f"/files/{route}?{urlencode(query)}"
            ask_us = partial(names, ours, f"/open-webui{request}", field)
            ask_them = partial(names, theirs, request, field)
            found = ask_us()
            if len(found) != count or found != ask_them():
                raise RuntimeError(f"{what}: the answers differ")
            mine, peers = medians(9, ask_us, ask_them)
            row(what, mine, peers, "ms")
