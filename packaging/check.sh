#!/usr/bin/env bash
# Takes the README's first steps with an installed toolbooth, in a fresh home, and undoes a command.
# The arguments are the command that runs it, such as: uvx --from FILE.whl toolbooth
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }

HOME=$(mktemp -d)
export HOME
unset XDG_CONFIG_HOME XDG_DATA_HOME TOOLBOOTH_DATA_DIR TOOLBOOTH_WORKSPACE
data=$HOME/.local/share/toolbooth
mkdir "$HOME/workspace"
cd "$HOME/workspace"

"$@" serve --workspace . --listen 127.0.0.1:0 > "$HOME/log" 2>&1 &
daemon=$!
trap 'kill "$daemon"; wait "$daemon" || true; rm -rf "$HOME"' EXIT

fail() {
  echo "$1" >&2
  cat "$HOME/log" >&2
  exit 1
}

# as TOKEN ROUTE [CURL OPTIONS]
as() {
  echo "Authorization: Bearer $(cat "$data/$1.token")" | curl -sS --noproxy '*' -H @- "${@:3}" "$url$2"
}

# expect CONDITION REPLY
expect() {
  jq -e "$1" <<< "$2" > /dev/null || fail "Expected $1 of: $2"
}

for _ in $(seq 600); do
  [ -s "$data/daemon.json" ] && break
  sleep 0.1
done
url=$(jq -er .url "$data/daemon.json") || fail "The daemon did not start."

write='{"path": "hello.txt", "content": "Hello\n"}'
expect 'any(.tools[]; .name == "read_file")' "$(as agent /v1/tools)"
expect '.code == "approval_required"' "$(as agent /v1/tools/write_file/call -d "$write")"
as operator /v1/agent/tools/write_file/approve -X POST --fail > /dev/null
expect '.output' "$(as agent /v1/tools/write_file/call -d "$write")"
expect '.output.content == "Hello\n"' "$(as agent /v1/tools/read_file/call -d '{"path": "hello.txt"}')"
expect '.calls | length == 3' "$(as agent /v1/calls)"

"$@" mode auto --yes > /dev/null 2>> "$HOME/log" || fail "Auto mode was refused."
removal=$(as agent /v1/tools/run_shell_command/call -d '{"command": "rm hello.txt"}')
expect '.output.changes | .deleted == 1 and .undoable' "$removal"
[ ! -e hello.txt ] || fail "The command did not remove its file."
"$@" undo "$(jq -r .call_id <<< "$removal")" > /dev/null
[ "$(cat hello.txt)" = Hello ] || fail "The undo did not bring the file back."

sandbox=$(as agent /v1/tools/get_system_info/call -d '{}' | jq -r .output.sandbox)
echo "The first steps work, and a command under $sandbox was undone."
