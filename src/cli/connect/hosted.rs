//! The steps for claude.ai and ChatGPT, which call from their own servers and sign in by OAuth.

use crate::config::{Settings, is_loopback};

#[derive(Clone, Copy)]
pub(super) enum HostedClient {
    ClaudeAi,
    Chatgpt,
}

/// What differs between the clients' steps.
struct Wording {
    name: &'static str,
    /// Where its token goes, which also names the token.
    host: &'static str,
    /// How a person adds a server in it.
    menu: &'static str,
}

impl HostedClient {
    fn wording(self) -> Wording {
        match self {
            Self::ClaudeAi => Wording {
                name: "claude.ai",
                host: "claude.ai",
                menu: "open Customize > Connectors, and add a custom connector. \
                       If it asks how, let it register automatically",
            },
            Self::Chatgpt => Wording {
                name: "ChatGPT",
                host: "chatgpt.com",
                menu: "turn on Developer mode in the settings, \
                       and add a custom MCP server under Plugins, with OAuth",
            },
        }
    }
}

const EXAMPLE_URL: &str = "https://tools.example.com";

pub(super) fn steps(client: HostedClient, settings: &Settings) -> String {
    let public_url = settings.server.public_url.as_ref().map(|url| &url.0);
    let public_url = public_url.filter(|url| url.scheme() == "https" && !is_loopback(url));
    let url = public_url.map_or(EXAMPLE_URL, |url| url.as_str().trim_end_matches('/'));
    let Wording { name, host, menu } = client.wording();
    let preparation = if settings.oauth.enabled && public_url.is_some() {
        format!("OAuth is on. {name} calls from its own servers, so the internet must reach {url}.")
    } else {
        format!(
            "{name} calls from its own servers, so the internet must reach toolbooth \
             over HTTPS, as by a
   reverse proxy or a tunnel. The settings need that https address, and OAuth. \
   Then restart the daemon:

     [server]
     public_url = \"{url}\"

     [oauth]
     enabled = true"
        )
    };
    format!(
        "1. {preparation}

2. Sign your browser in to the console at that address:

     toolbooth console --pair

3. In {name}, {menu}:

     Name   toolbooth
     URL    {url}/mcp?replies=text

   Leave the client id and the client secret empty.

4. It opens the console. Check that the token goes to {host}, choose what it may do, and allow it.

To disconnect it: toolbooth token revoke {host}"
    )
}
