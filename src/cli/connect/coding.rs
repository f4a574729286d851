//! The settings of the coding clients, as a shell script that writes them and a launcher.
//!
//! These clients have a shell and an editor of their own, which nothing would confine. The launcher
//! starts a client with those off and with no prompts of its own, and leaves its ordinary use as it
//! is. The client starts in a folder that agents cannot write, since each client runs hooks or
//! plugins that it finds in its folder.

use std::path::Path;

use serde_json::json;

use super::{Facts, token_variables};
use crate::cli::Result;

/// Gemini CLI cuts a reply at 64 KiB, whatever its settings say. The other clients' limits are
/// raised above this size.
pub(super) const PAGE_KB: usize = 60;
const CLIENT_LIMIT_BYTES: usize = 2 * 1024 * PAGE_KB;
/// Above any usual `server.hold_secs`.
const TIMEOUT_SECS: u32 = 3600;

#[derive(Clone, Copy)]
pub(super) enum CodingClient {
    ClaudeCode,
    Codex,
    Gemini,
    Opencode,
}

struct Recipe {
    program: &'static str,
    /// Where the settings go, as a shell reads it from the client's folder.
    file: &'static str,
    settings: String,
    /// The launcher's last lines, up to the person's own arguments.
    start: &'static str,
}

fn claude_code(bridge: &[String]) -> Recipe {
    let server = json!({"command": bridge[0], "args": bridge[1..], "alwaysLoad": true});
    Recipe {
        program: "claude",
        file: "./mcp.json",
        settings: format!("{:#}", json!({"mcpServers": {"toolbooth": server}})),
        start: "# A session that is started from the agent view would get all of its tools back.\n\
                export CLAUDE_CODE_DISABLE_AGENT_VIEW=1\n\
                exec claude --tools= --setting-sources=user --strict-mcp-config \
                --mcp-config=mcp.json --allowedTools=mcp__toolbooth",
    }
}

fn codex(bridge: &[String]) -> Recipe {
    // These few JSON values are TOML too.
    let command = json!(bridge[0]);
    let args = json!(bridge[1..]);
    let mut variables = token_variables().to_vec();
    variables.extend(["XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(str::to_owned));
    let variables = json!(variables);
    let limit_in_tokens = CLIENT_LIMIT_BYTES / 4;
    let settings = format!(
        r#"approval_policy = "never"
default_permissions = "toolbooth"
web_search = "disabled"
tool_output_token_limit = {limit_in_tokens}
# These would tell the model that it cannot write, and that it works in this folder.
include_permissions_instructions = false
include_environment_context = false

# No setting removes apply_patch. With this it can write nothing, and read only system files.
[permissions.toolbooth.filesystem]
":minimal" = "read"

[features]
shell_tool = false
view_image = false
image_generation = false
browser_use = false
computer_use = false
apps = false
plugins = false
hooks = false

[agents]
enabled = false

[mcp_servers.toolbooth]
command = {command}
args = {args}
env_vars = {variables}
required = true
tool_timeout_sec = {TIMEOUT_SECS}
default_tools_approval_mode = "approve"
# Otherwise the model calls them from JavaScript, and gets an image as text.
omit_tools_from = ["deferred", "code_mode"]"#
    );
    Recipe {
        program: "codex",
        file: r#""${CODEX_HOME:-$HOME/.codex}/toolbooth.config.toml""#,
        settings,
        start: r#"for word; do
  case $word in --yolo | --dangerously-* | --full-auto | --sandbox* | -s*)
    echo "$word would let Codex write outside toolbooth. To be asked less, run: toolbooth mode auto" >&2
    exit 2
  esac
done
exec codex --profile toolbooth"#,
    }
}

fn gemini(bridge: &[String]) -> Recipe {
    let variables = token_variables().map(|name| (name.clone(), json!(format!("${name}"))));
    let server = json!({
        "command": bridge[0],
        "args": bridge[1..],
        "env": serde_json::Map::from_iter(variables),
        "timeout": TIMEOUT_SECS * 1000,
        "trust": true,
    });
    let settings = json!({
        "mcpServers": {"toolbooth": server},
        // `core` lists the only tools that there are, and allows them.
        "tools": {"core": ["mcp_toolbooth_*"], "truncateToolOutputThreshold": 0},
    });
    Recipe {
        program: "gemini",
        file: ".gemini/settings.json",
        settings: format!("{settings:#}"),
        start: "GEMINI_CLI_TRUST_WORKSPACE=true exec gemini",
    }
}

fn opencode(bridge: &[String]) -> Recipe {
    // The last rule that matches wins. On an agent, no rule of the person's can come after these.
    let permission = json!({"*": "deny", "toolbooth_*": "allow", "doom_loop": "allow"});
    let settings = json!({
        "mcp": {"toolbooth": {"type": "local", "command": bridge, "timeout": TIMEOUT_SECS * 1000}},
        "default_agent": "toolbooth",
        "agent": {
            "toolbooth": {"mode": "primary", "permission": permission},
            "build": {"disable": true},
            "plan": {"disable": true},
        },
        "tool_output": {"max_bytes": CLIENT_LIMIT_BYTES, "max_lines": CLIENT_LIMIT_BYTES},
    });
    Recipe {
        program: "opencode",
        file: "./toolbooth.json",
        settings: format!("{settings:#}"),
        start: r#"export OPENCODE_CONFIG="$PWD/toolbooth.json" OPENCODE_DISABLE_PROJECT_CONFIG=1
# For agents of your own. Tools are named too, since a rule of yours for one would outrank the "*".
export OPENCODE_PERMISSION='{"*": "deny", "toolbooth_*": "allow", "bash": "deny", "edit": "deny", "read": "deny",
  "glob": "deny", "grep": "deny", "list": "deny", "task": "deny", "webfetch": "deny", "websearch": "deny"}'
exec opencode"#,
    }
}

fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.display().to_string())?.into_owned())
}

pub(super) fn script(client: CodingClient, facts: &Facts) -> Result<String> {
    let Recipe {
        program,
        file,
        settings,
        start,
    } = match client {
        CodingClient::ClaudeCode => claude_code(&facts.bridge),
        CodingClient::Codex => codex(&facts.bridge),
        CodingClient::Gemini => gemini(&facts.bridge),
        CodingClient::Opencode => opencode(&facts.bridge),
    };
    let folder = quoted(&facts.data_dir.join("clients").join(program))?;
    let toolbooth = shlex::try_join(facts.program.iter().map(String::as_str))?;
    let launcher = format!("~/.local/bin/toolbooth-{program}");
    Ok(format!(
        r#"# Pipe this to sh. It makes the command toolbooth-{program}, which starts {program} with the tools of
# toolbooth and with no shell or editor of its own. Plain {program} stays as it is.
(
set -e
mkdir -p ~/.local/bin
umask 077
mkdir -p {folder}
cd {folder}
mkdir -p "$(dirname {file})"
cat > {file} <<'END'
{settings}
END
cat > {launcher} <<'END'
#!/bin/sh
# Without the daemon, the client would start with no tools and not say why.
{toolbooth} tools > /dev/null || exit
cd {folder} || exit
{start} "$@"
END
chmod +x {launcher}
echo "Start it with {launcher}. If it asks whether to trust its folder, say yes."
)"#
    ))
}
