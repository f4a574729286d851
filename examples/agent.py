"""A whole agent, on the standard library: any OpenAI-compatible model, with toolbooth's tools.

export TOOLBOOTH_TOKEN=$(cat ~/.local/share/toolbooth/agent.token)
MODEL=qwen3 python3 examples/agent.py "Which files mention TODO?"
"""

import json
import os
import sys
from typing import Any
from urllib.request import Request, urlopen

BOOTH = os.environ.get("TOOLBOOTH_URL", "http://127.0.0.1:7420"), os.environ["TOOLBOOTH_TOKEN"]
MODEL = os.environ.get("MODEL_URL", "http://127.0.0.1:11434/v1"), os.environ.get("MODEL_KEY", "none")


def send(service: tuple[str, str], path: str, body: object = None) -> Any:
    url, key = service
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    with urlopen(Request(url + path, None if body is None else json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


def main(task: str) -> None:
    tools = send(BOOTH, "/v1/tools?format=openai")["tools"]
    messages = [{"role": "user", "content": task}]
    for _ in range(20):
        reply = send(MODEL, "/chat/completions", {"model": os.environ["MODEL"], "messages": messages, "tools": tools})
        message = reply["choices"][0]["message"]
        results = send(BOOTH, "/v1/tool-calls?format=openai", message)["messages"]
        if not results:
            print(message["content"])
            return
        messages += [message, *results]
    sys.exit("The model did not finish in 20 turns.")


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
