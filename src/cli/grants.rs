//! `toolbooth grant`, `grants`, `revoke`, `pause` and `resume`

use reqwest::Method;

use super::{Remote, Result, output};
use crate::config::{ArgvPrefix, GrantRule};
use crate::contract::{NetworkAccess, text};
use crate::policy::{Policy, PolicyChange};
use crate::server::routes::grants::{GrantInfo, GrantList, Revoked};

#[derive(clap::Args)]
pub(super) struct GrantArgs {
    #[arg(required = true, value_name = "TOOL")]
    tools: Vec<String>,
    /// Only calls made with this token
    #[arg(long, value_name = "NAME")]
    token: Option<String>,
    /// Only calls in this conversation
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only for this long, such as 30m or 8h
    #[arg(long, value_name = "SPAN", value_parser = output::parse_secs)]
    ttl: Option<u32>,
    /// Keep it across restarts, for this workspace
    #[arg(long)]
    lasting: bool,
    /// Only these paths of the workspace, such as "docs/**". It can be repeated
    #[arg(long = "path", value_name = "GLOB")]
    paths: Option<Vec<String>>,
    /// Only plain commands that start so, such as "cargo test"
    #[arg(long, value_name = "WORDS", value_parser = parse_prefix)]
    command_prefix: Option<ArgvPrefix>,
    /// The prefix is the whole command, with no further arguments
    #[arg(long, requires = "command_prefix")]
    exact_command: bool,
    /// Only commands that run in this folder
    #[arg(long, value_name = "FOLDER", requires = "command_prefix")]
    cwd: Option<String>,
    /// Only these hosts. It can be repeated
    #[arg(long = "host", value_name = "HOST")]
    hosts: Option<Vec<String>>,
    /// Only requests with this method, such as GET. It can be repeated
    #[arg(long = "method", value_name = "METHOD")]
    methods: Option<Vec<String>>,
    /// Also commands that ask for the full network. With "=hosts", --host names hosts that commands may reach
    #[arg(
        long,
        value_name = "KIND",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "full"
    )]
    network: Option<Network>,
    /// Only calls that can be undone
    #[arg(long)]
    undoable_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Network {
    Hosts,
    Full,
}

fn parse_prefix(words: &str) -> Result<ArgvPrefix, String> {
    ArgvPrefix::try_from(words.to_owned())
}

pub(super) async fn grant(remote: &Remote, mut args: GrantArgs) -> Result {
    // `--network` may stand before a tool's name, so in `--network hosts` clap takes `hosts` for a
    // tool.
    if args.network == Some(Network::Full)
        && args.hosts.is_some()
        && args.tools.iter().any(|tool| tool == "hosts")
    {
        args.tools.retain(|tool| tool != "hosts");
        args.network = Some(Network::Hosts);
    }
    // Alone, `--network=hosts` would read as a limit, and be none: any grant of a command lets the
    // command run on `hosts`.
    if args.network == Some(Network::Hosts) && args.hosts.is_none() {
        return Err(
            "--network=hosts needs --host, to name what commands may reach. \
             To let commands run unasked, leave out --network"
                .into(),
        );
    }
    let rule = GrantRule {
        tools: args.tools,
        token: args.token,
        session: args.session,
        ttl_secs: args.ttl,
        lasting: args.lasting,
        paths: args.paths,
        command_prefix: args.command_prefix,
        exact_command: args.exact_command,
        cwd: args.cwd,
        hosts: args.hosts,
        methods: args.methods,
        network: match args.network {
            None => NetworkAccess::None,
            Some(Network::Hosts) => NetworkAccess::Hosts,
            Some(Network::Full) => NetworkAccess::Full,
        },
        undoable_only: args.undoable_only,
    };
    make(remote, &rule).await
}

pub(super) async fn make(remote: &Remote, rule: &GrantRule) -> Result {
    let grant: GrantInfo = remote.operator()?.post(&["v1", "grants"], rule).await?;
    remote.show(&grant, |grant| {
        format!("{}  {}", grant.id, text::visible_line(&grant.covers))
    })
}

fn end_of(grant: &GrantInfo) -> String {
    match grant.expires {
        Some(time) => time.local(),
        None if grant.from_settings => "the settings change".to_owned(),
        None if grant.lasting => "it is revoked".to_owned(),
        None => "the daemon stops".to_owned(),
    }
}

pub(super) async fn list(remote: &Remote) -> Result {
    let row = |grant: &GrantInfo| [grant.id.clone(), grant.covers.clone(), end_of(grant)];
    let list: GrantList = remote.operator()?.get(&["v1", "grants"]).await?;
    remote.show(&list, |list| {
        let rows = list.grants.iter().map(row);
        output::table(["ID", "COVERS", "UNTIL"], rows, "There are no grants.")
    })
}

pub(super) async fn revoke(remote: &Remote, id: &str) -> Result {
    let daemon = remote.operator()?;
    let reply: Revoked = daemon
        .json(daemon.request(Method::DELETE, &["v1", "grants", id]))
        .await?;
    remote.show(&reply, |reply| format!("Revoked {}.", reply.revoked))
}

pub(super) async fn set_paused(remote: &Remote, paused: bool) -> Result {
    let daemon = remote.operator()?;
    let change = PolicyChange {
        paused: Some(paused),
        ..PolicyChange::default()
    };
    let request = daemon.request(Method::PATCH, &["v1", "policy"]);
    let policy: Policy = daemon.json(request.json(&change)).await?;
    let message = if policy.paused {
        "Paused. \"toolbooth resume\" ends the pause."
    } else {
        "Resumed."
    };
    remote.show(&policy, |_| message.to_owned())
}
