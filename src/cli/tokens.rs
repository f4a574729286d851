//! `toolbooth token`

use std::num::NonZeroU32;

use reqwest::Method;

use super::{Remote, Result, output};
use crate::contract::{Mode, Permission, Role};
use crate::server::routes::grants::Revoked;
use crate::server::routes::tokens::{CreatedToken, NewToken, TokenInfo, TokenList};
use crate::upstream::daemon::DaemonClient;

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
    // With the path spelled out, clap takes the list as one value.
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
    #[arg(long, value_name = "SPAN", value_parser = parse_ttl)]
    ttl: Option<NonZeroU32>,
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

fn parse_ttl(span: &str) -> Result<NonZeroU32, String> {
    let secs = output::parse_secs(span)?;
    NonZeroU32::new(secs).ok_or_else(|| "it cannot be 0".to_owned())
}

pub(super) async fn run(remote: &Remote, command: TokenCommand) -> Result {
    let daemon = remote.operator()?;
    match command {
        TokenCommand::Create(args) => create(remote, &daemon, args).await,
        TokenCommand::List => list(remote, &daemon).await,
        TokenCommand::Revoke { name } => revoke(remote, &daemon, &name).await,
    }
}

async fn create(remote: &Remote, daemon: &DaemonClient, args: CreateArgs) -> Result {
    if args.mode == Some(Mode::Auto) {
        super::mode::confirm_auto(daemon, args.yes).await?;
    }
    let new = NewToken {
        name: args.name,
        username: args.username,
        interactive: args.interactive,
        permissions: args.permissions,
        allowed_tools: args.allowed_tools,
        disallowed_tools: args.disallowed_tools,
        root: args.root,
        inline_media: args.inline_media,
        pane: args.pane,
        per_user: args.per_user,
        mode: args.mode,
        ttl_secs: args.ttl,
    };
    let created: CreatedToken = daemon.post(&["v1", "tokens"], &new).await?;
    output::warnings(&created.warnings);
    remote.show(&created, |created| created.token.clone())
}

async fn list(remote: &Remote, daemon: &DaemonClient) -> Result {
    let list: TokenList = daemon.get(&["v1", "tokens"]).await?;
    remote.show(&list, |list| {
        let header = ["NAME", "ROLE", "PERMISSIONS", "EXPIRES", "NOTES"];
        output::table(header, list.tokens.iter().map(row), "There are no tokens.")
    })
}

fn row(token: &TokenInfo) -> [String; 5] {
    let role = if token.role == Role::Operator {
        "operator"
    } else {
        "agent"
    };
    let permissions = token.scope.permissions.iter().map(ToString::to_string);
    let expires = match token.expires {
        Some(time) => time.local(),
        None => "never".to_owned(),
    };
    [
        token.name.clone(),
        role.to_owned(),
        permissions.collect::<Vec<_>>().join(","),
        expires,
        notes(token).join("; "),
    ]
}

fn notes(token: &TokenInfo) -> Vec<String> {
    let scope = &token.scope;
    let mut notes = Vec::new();
    if let Some(mode) = token.mode {
        notes.push(format!("{mode} mode"));
    }
    if scope.interactive {
        notes.push("interactive".to_owned());
    }
    if scope.pane {
        notes.push("pane".to_owned());
    }
    if scope.per_user {
        notes.push("per user".to_owned());
    }
    if let Some(root) = &scope.root {
        notes.push(format!("inside {root}"));
    }
    if let Some(tools) = &scope.allowed_tools {
        notes.push(format!("only {}", tools.join(",")));
    }
    if !scope.disallowed_tools.is_empty() {
        notes.push(format!("not {}", scope.disallowed_tools.join(",")));
    }
    notes
}

async fn revoke(remote: &Remote, daemon: &DaemonClient, name: &str) -> Result {
    let request = daemon.request(Method::DELETE, &["v1", "tokens", name]);
    let reply: Revoked = daemon.json(request).await?;
    remote.show(&reply, |reply| format!("Revoked {}.", reply.revoked))
}
