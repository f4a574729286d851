//! The settings of the coding clients, as a shell script that writes them and a launcher.
//!
//! These clients have a shell and an editor of their own, which nothing would confine. The launcher starts
//! one with those off and with no prompts of its own, and leaves its ordinary use as it is. It starts it in a
//! folder that agents cannot write, since each client runs hooks or plugins that it finds in its folder.

use std::path::Path;

use serde_json::json;

use super::Facts;
use crate::cli::Result;
use crate::store::BuiltIn;

/// Gemini CLI cuts a reply at 64 KiB, whatever its settings say. The others' limits are raised above this.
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
    /// The launcher's last line, up to the person's own arguments.
    start: &'static str,
}

/// Those that name the bridge's token. Some clients pass on no such variable unless they are told to.
fn token_variables() -> [String; 2] {
    ["TOOLBOOTH_TOKEN".to_owned(), BuiltIn::Agent.variable()]
}

fn claude_code(bridge: &[String]) -> Recipe {
    let server = json!({"command": bridge[0], "args": bridge[1..], "alwaysLoad": true});
    Recipe {
        program: "claude",
        file: "./mcp.json",
        settings: format!("{:#}", json!({"mcpServers": {"toolbooth": server}})),
        start: "exec claude --tools= --setting-sources=user --strict-mcp-config --mcp-config=mcp.json \
                --allowedTools=mcp__toolbooth",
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
        start: "exec codex --profile toolbooth",
    }
}

fn gemini(bridge: &[String]) -> Recipe {
    let variables = token_variables().map(|name| (name.clone(), json!(format!("${name}"))));
    let server = json!({
        "command": bridge[0],
        "args": bridge[1..],
        "env": serde_json::Map::from_iter(variables),
        "timeout": TIMEOUT_SECS * 1000,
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
        start: r#"OPENCODE_CONFIG="$PWD/toolbooth.json" OPENCODE_DISABLE_PROJECT_CONFIG=1 exec opencode"#,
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
cd {folder} || exit
{start} "$@"
END
chmod +x {launcher}
echo "Start it with {launcher}"
)"#
    ))
}
