//! `toolbooth connect`

mod coding;
mod hosted;
mod open_webui;

use std::io::IsTerminal;
use std::path::PathBuf;

use serde_json::json;

use self::coding::CodingClient;
use self::hosted::HostedClient;
use super::settings::DaemonArgs;
use super::{Remote, Result};
use crate::config::Settings;
use crate::store::BuiltIn;
use crate::upstream::daemon::DaemonClient;

#[derive(clap::Args)]
pub(super) struct ConnectArgs {
    frontend: Frontend,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Frontend {
    #[value(alias = "openwebui")]
    OpenWebui,
    /// Open WebUI in a container
    OpenWebuiDocker,
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    /// Gemini CLI
    #[value(alias = "gemini-cli")]
    Gemini,
    Opencode,
    /// claude.ai, by OAuth
    ClaudeAi,
    /// ChatGPT, by OAuth
    Chatgpt,
    /// Any MCP client
    Mcp,
    Curl,
}

impl Frontend {
    /// What follows `toolbooth mcp`.
    fn bridge_options(self) -> Vec<String> {
        let text = ["--replies", "text"].map(str::to_owned);
        let page = ["--max-output-kb".to_owned(), coding::PAGE_KB.to_string()];
        match self {
            Self::ClaudeCode | Self::Codex | Self::Gemini | Self::Opencode => [text, page].concat(),
            Self::ClaudeDesktop | Self::Cursor | Self::Vscode => text.to_vec(),
            // A program may be reading these replies.
            _ => Vec::new(),
        }
    }
}

/// The variables that can hold the agent's token. Some clients pass on no such variable unless they
/// are told to.
fn token_variables() -> [String; 2] {
    ["TOOLBOOTH_TOKEN".to_owned(), BuiltIn::Agent.variable()]
}

struct Facts {
    url: String,
    data_dir: PathBuf,
    /// The agent token itself on a terminal, and elsewhere the place where a person finds it.
    token: String,
    /// A shell expression that gives the agent token.
    token_in_shell: String,
    /// This program, with the flags that lead it to the same daemon.
    program: Vec<String>,
    /// The stdio bridge.
    bridge: Vec<String>,
}

/// The address that was named, or else the running daemon's, or else the one that it would take.
fn daemon_url(remote: &Remote, settings: &Settings, running: Option<&DaemonClient>) -> String {
    let server = &settings.server;
    if let Some(named) = remote.url.as_ref().or(server.public_url.as_ref()) {
        return named.0.as_str().trim_end_matches('/').to_owned();
    }
    if let Some(daemon) = running {
        return daemon.url().to_owned();
    }
    let scheme = if server.tls_cert.is_some() {
        "https"
    } else {
        "http"
    };
    format!("{scheme}://{}", server.listen)
}

impl Facts {
    fn gather(remote: &Remote, settings: &Settings, frontend: Frontend) -> Result<Self> {
        let daemon = remote.agent().ok();
        let data_dir = std::path::absolute(settings.data_dir()?)?;
        let file = data_dir.join(BuiltIn::Agent.file()).display().to_string();
        let url = daemon_url(remote, settings, daemon.as_ref());
        let variable = token_variables()
            .into_iter()
            .find(|name| std::env::var_os(name).is_some());
        let (place, token_in_shell) = match variable {
            Some(name) => (format!("<the value of {name}>"), format!("${name}")),
            None => (
                format!("<the line in {file}>"),
                format!("$(cat {})", shlex::try_quote(&file)?),
            ),
        };
        let token = match daemon {
            Some(daemon) if std::io::stdout().is_terminal() => daemon.secret,
            _ => place,
        };
        let mut program = remote.settings.own_argv()?;
        if let Some(url) = &remote.url {
            program.extend(["--url".to_owned(), url.0.to_string()]);
        }
        let mut bridge = program.clone();
        bridge.push("mcp".to_owned());
        bridge.extend(frontend.bridge_options());
        Ok(Self {
            url,
            data_dir,
            token,
            token_in_shell,
            program,
            bridge,
        })
    }

    fn any_mcp_client(&self) -> Result<String> {
        let Self { url, token, .. } = self;
        let bridge = shlex::try_join(self.bridge.iter().map(String::as_str))?;
        Ok(format!(
            "Over streamable HTTP:

  URL      {url}/mcp?replies=text
  Header   Authorization: Bearer {token}

Over stdio:

  {bridge} --replies text

Those give plain text, for a model. For a program that reads structured results, leave replies out."
        ))
    }

    /// The header comes in by a pipe, since other programs can read a command's arguments.
    fn curl(&self) -> String {
        let Self {
            url,
            token_in_shell,
            ..
        } = self;
        format!(
            "agent() {{ echo \"Authorization: Bearer {token_in_shell}\" | curl -sS -H @- \"$@\"; }}
agent {url}/v1/tools
agent {url}/v1/tools/list_files/call -d '{{}}'"
        )
    }

    fn stdio_entry(&self, file: &str, key: &str) -> String {
        format!(
            "Add this to {file}:\n\n{:#}",
            json!({key: {"toolbooth": {"command": self.bridge[0], "args": self.bridge[1..]}}})
        )
    }
}

pub(super) fn connect(remote: &Remote, ConnectArgs { frontend }: ConnectArgs) -> Result {
    let settings = remote.settings.load(&DaemonArgs::default())?;
    let facts = Facts::gather(remote, &settings, frontend)?;
    let text = match frontend {
        Frontend::OpenWebui | Frontend::OpenWebuiDocker => open_webui::steps(&facts)?,
        Frontend::ClaudeDesktop => facts.stdio_entry("claude_desktop_config.json", "mcpServers"),
        Frontend::Cursor => facts.stdio_entry("~/.cursor/mcp.json", "mcpServers"),
        Frontend::Vscode => facts.stdio_entry(
            "the file that \"MCP: Open User Configuration\" opens",
            "servers",
        ),
        Frontend::ClaudeCode => coding::script(CodingClient::ClaudeCode, &facts)?,
        Frontend::Codex => coding::script(CodingClient::Codex, &facts)?,
        Frontend::Gemini => coding::script(CodingClient::Gemini, &facts)?,
        Frontend::Opencode => coding::script(CodingClient::Opencode, &facts)?,
        Frontend::ClaudeAi => hosted::steps(HostedClient::ClaudeAi, &settings),
        Frontend::Chatgpt => hosted::steps(HostedClient::Chatgpt, &settings),
        Frontend::Mcp => facts.any_mcp_client()?,
        Frontend::Curl => facts.curl(),
    };
    let Facts { url, bridge, .. } = &facts;
    let reply =
        json!({"url": url, "mcp_url": format!("{url}/mcp"), "stdio": bridge, "instructions": text});
    remote.show(&reply, |_| text)
}
