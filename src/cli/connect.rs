//! `toolbooth connect`

use std::io::IsTerminal;

use serde_json::json;

use super::settings::DaemonArgs;
use super::{Remote, Result, output};
use crate::store::BuiltIn;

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
    /// Any MCP client
    Mcp,
    Curl,
}

struct Facts {
    url: String,
    /// The agent token as a person finds it, and as a shell does.
    token: String,
    token_in_shell: String,
    /// The stdio bridge.
    bridge: Vec<String>,
}

impl Facts {
    fn gather(remote: &Remote) -> Result<Self> {
        let settings = remote.settings.load(&DaemonArgs::default())?;
        let (daemon, file) = (
            remote.agent(),
            settings
                .data_dir()?
                .join(BuiltIn::Agent.file())
                .display()
                .to_string(),
        );
        let named = remote
            .url
            .as_ref()
            .or(settings.server.public_url.as_ref())
            .map(|url| url.0.as_str().trim_end_matches('/').to_owned());
        let scheme = if settings.server.tls_cert.is_some() {
            "https"
        } else {
            "http"
        };
        let url = named
            .or(daemon.as_ref().ok().map(|daemon| daemon.url().to_owned()))
            .unwrap_or(format!("{scheme}://{}", settings.server.listen));
        let variable = ["TOOLBOOTH_TOKEN".to_owned(), BuiltIn::Agent.variable()]
            .into_iter()
            .find(|name| std::env::var_os(name).is_some());
        let (place, token_in_shell) = match variable {
            Some(name) => (format!("<the value of {name}>"), format!("${name}")),
            None => (
                format!("<the line in {file}>"),
                format!("$(cat {})", shlex::try_quote(&file)?),
            ),
        };
        let token = daemon
            .ok()
            .filter(|_| std::io::stdout().is_terminal())
            .map_or(place, |daemon| daemon.secret);
        let mut bridge = remote.settings.own_argv()?;
        bridge.extend(
            remote
                .url
                .iter()
                .flat_map(|url| ["--url".to_owned(), url.0.to_string()]),
        );
        bridge.push("mcp".to_owned());
        Ok(Self {
            url,
            token,
            token_in_shell,
            bridge,
        })
    }

    fn stdio_entry(&self, file: &str, key: &str) -> String {
        format!(
            "Add this to {file}:\n\n{:#}",
            json!({key: {"toolbooth": {"command": self.bridge[0], "args": self.bridge[1..]}}})
        )
    }

    fn open_webui(&self) -> Result<String> {
        let Self { url, token, .. } = self;
        let port = url
            .parse::<url::Url>()?
            .port_or_known_default()
            .unwrap_or_default();
        Ok(format!(
            "1. Make a key. With --pane, your own clicks and shell act unasked, and the model's tools still ask.

     toolbooth token create open-webui --pane --inline-media

   Add --per-user to give each user of Open WebUI a folder of their own.

2. In Open WebUI, open Settings > Admin > Integrations, and under Open Terminal choose Add Connection:

     Name           toolbooth
     URL            {url}/open-webui
     Chat Uploads   Filesystem
     Auth           Bearer, with that key as the API Key

   Choose Verify Connection, and Save. It is saved switched off, so switch it on.
   Other users get it once you name them under Access, in the same form.

3. In a chat, choose toolbooth with the Terminal button beside the message box.

If Open WebUI runs in Docker, it cannot reach this machine's loopback. Start its container with
--add-host=host.docker.internal:host-gateway, use the URL http://host.docker.internal:{port}/open-webui,
and let toolbooth listen on Docker's bridge:

  [server]
  listen = \"172.17.0.1:{port}\"

A connection under Settings > Personal > Integrations takes the same values, but has no previews and no --per-user.
The admin must switch on Direct Integrations. It calls from the browser, so toolbooth needs Open WebUI's address:

  [server]
  allowed_origins = [\"http://localhost:3000\"]

For the tools alone, with no sidebar, add a connection under External Tool Servers, and give it a Name:

  URL    {url}
  Auth   Bearer, with the key {token}

Switch it on in a chat, under Integrations > Tools. Start Open WebUI with ENABLE_FORWARD_USER_INFO_HEADERS=true,
so that each chat is a conversation of its own."
        ))
    }
}

pub(super) fn connect(remote: &Remote, ConnectArgs { frontend }: ConnectArgs) -> Result {
    let facts = Facts::gather(remote)?;
    let Facts {
        url,
        token,
        token_in_shell,
        bridge,
    } = &facts;
    let bridge_line = shlex::try_join(bridge.iter().map(String::as_str))?;
    let text = match frontend {
        Frontend::OpenWebui | Frontend::OpenWebuiDocker => facts.open_webui()?,
        Frontend::ClaudeDesktop => facts.stdio_entry("claude_desktop_config.json", "mcpServers"),
        Frontend::Cursor => facts.stdio_entry("~/.cursor/mcp.json", "mcpServers"),
        Frontend::Vscode => facts.stdio_entry(
            "the file that \"MCP: Open User Configuration\" opens",
            "servers",
        ),
        Frontend::ClaudeCode => format!("claude mcp add toolbooth -- {bridge_line}"),
        Frontend::Codex => format!("codex mcp add toolbooth -- {bridge_line}"),
        Frontend::Mcp => format!(
            "Over streamable HTTP:\n\n  URL      {url}/mcp\n  Header   Authorization: Bearer {token}\n\nOver stdio:\n\n  {bridge_line}"
        ),
        // The header comes in by a pipe, since other programs can read a command's arguments.
        Frontend::Curl => format!(
            "agent() {{ echo \"Authorization: Bearer {token_in_shell}\" | curl -sS -H @- \"$@\"; }}\nagent {url}/v1/tools\nagent {url}/v1/tools/list_files/call -d '{{}}'"
        ),
    };
    match remote.json {
        true => remote
            .show(&json!({"url": url, "mcp_url": format!("{url}/mcp"), "stdio": bridge, "instructions": text}), |_| {
                String::new()
            }),
        false => output::line(&text),
    }
}
