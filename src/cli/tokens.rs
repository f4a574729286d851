//! `toolbooth token`

use reqwest::Method;

use super::{Remote, Result, output};
use crate::contract::{Mode, Permission, Role};
use crate::server::routes::grants::Revoked;
use crate::server::routes::tokens::{CreatedToken, NewToken, TokenInfo, TokenList};

#[derive(clap::Subcommand)]
pub(super) enum TokenCommand {
    /// Make an agent token, and print its secret, once
    Create(CreateArgs),
    /// List the tokens
    List,
    /// End a token, with its calls, streams and jobs
    Revoke { name: String },
}

#[derive(clap::Args)]
pub(super) struct CreateArgs {
    name: String,
    /// Any of read, write, execute and network, with commas, or "none" [default: all]
    #[arg(long, value_name = "LIST", value_parser = parse_permissions)]
    permissions: Option<::std::vec::Vec<Permission>>,
    /// The only tools that it may call, with commas
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    allowed_tools: Option<Vec<String>>,
    /// Tools that it may not call, with commas
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    disallowed_tools: Option<Vec<String>>,
    /// A folder of the workspace that is its whole world
    #[arg(long, value_name = "FOLDER")]
    root: Option<String>,
    /// How long it lasts, such as 8h or 30d
    #[arg(long, value_name = "SPAN", value_parser = |span: &str| output::parse_secs(span)?.try_into().map_err(|_| "it cannot be 0".to_owned()).map(|secs: std::num::NonZeroU32| secs))]
    ttl: Option<std::num::NonZeroU32>,
    /// Recorded with calls that name no user
    #[arg(long)]
    username: Option<String>,
    /// Its frontend asks a person itself, so most tools run unasked
    #[arg(long)]
    interactive: bool,
    /// Images in replies carry their bytes, which Open WebUI shows to the model
    #[arg(long)]
    inline_media: bool,
    /// The person's clicks and shell in Open WebUI act unasked
    #[arg(long)]
    pane: bool,
    /// Each of the frontend's users gets a folder under users/, and jobs, notes and undo of their own
    #[arg(long)]
    per_user: bool,
    /// Its own mode [default: the daemon's]
    #[arg(long)]
    mode: Option<Mode>,
    /// Give it auto mode although that protects less on this machine
    #[arg(long, requires = "mode")]
    yes: bool,
}

fn parse_permissions(list: &str) -> serde_json::Result<Vec<Permission>> {
    serde_json::from_value(
        list.split(',')
            .map(str::trim)
            .filter(|name| !matches!(*name, "" | "none"))
            .collect(),
    )
}

fn row(token: &TokenInfo) -> [String; 5] {
    let scope = &token.scope;
    let limits = [
        token.mode.map(|mode| format!("{mode} mode")),
        scope.interactive.then(|| "interactive".to_owned()),
        scope.pane.then(|| "pane".to_owned()),
        scope.per_user.then(|| "per user".to_owned()),
        scope.root.as_ref().map(|root| format!("inside {root}")),
        scope
            .allowed_tools
            .as_ref()
            .map(|tools| format!("only {}", tools.join(","))),
        (!scope.disallowed_tools.is_empty())
            .then(|| format!("not {}", scope.disallowed_tools.join(","))),
    ];
    [
        token.name.clone(),
        if token.role == Role::Operator {
            "operator"
        } else {
            "agent"
        }
        .to_owned(),
        scope
            .permissions
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(","),
        token
            .expires
            .map_or("never".to_owned(), |time| time.local()),
        limits.into_iter().flatten().collect::<Vec<_>>().join("; "),
    ]
}

pub(super) async fn run(remote: &Remote, command: TokenCommand) -> Result {
    let daemon = remote.operator()?;
    match command {
        TokenCommand::Create(args) => {
            let CreateArgs {
                name,
                permissions,
                allowed_tools,
                disallowed_tools,
                root,
                ttl: ttl_secs,
                username,
                interactive,
                inline_media,
                pane,
                per_user,
                mode,
                yes,
            } = args;
            if mode == Some(Mode::Auto) {
                super::mode::confirm_auto(&daemon, yes).await?;
            }
            let new = NewToken {
                name,
                username,
                interactive,
                permissions,
                allowed_tools,
                disallowed_tools,
                root,
                inline_media,
                pane,
                per_user,
                mode,
                ttl_secs,
            };
            let created: CreatedToken = daemon.post(&["v1", "tokens"], &new).await?;
            output::warnings(&created.warnings);
            remote.show(&created, |created| created.token.clone())
        }
        TokenCommand::List => {
            remote.show(&daemon.get::<TokenList>(&["v1", "tokens"]).await?, |list| {
                output::table(
                    ["NAME", "ROLE", "PERMISSIONS", "EXPIRES", "NOTES"],
                    list.tokens.iter().map(row),
                    "There are no tokens.",
                )
            })
        }
        TokenCommand::Revoke { name } => {
            let reply: Revoked = daemon
                .json(daemon.request(Method::DELETE, &["v1", "tokens", &name]))
                .await?;
            remote.show(&reply, |reply| format!("Revoked {}.", reply.revoked))
        }
    }
}
