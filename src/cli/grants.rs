//! `toolbooth grant`, `grants`, `revoke`, `pause` and `resume`

use reqwest::Method;

use super::{Remote, Result, output};
use crate::config::{ArgvPrefix, GrantRule};
use crate::contract::NetworkAccess;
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
    /// Only these paths, such as "docs/**". It can be repeated
    #[arg(long = "path", value_name = "GLOB")]
    paths: Option<Vec<String>>,
    /// Only plain commands that start so, such as "cargo test"
    #[arg(long, value_name = "WORDS", value_parser = |words: &str| ArgvPrefix::try_from(words.to_owned()))]
    command_prefix: Option<ArgvPrefix>,
    /// Only these hosts. It can be repeated
    #[arg(long = "host", value_name = "HOST")]
    hosts: Option<Vec<String>>,
    /// Also commands that ask for the network
    #[arg(long)]
    network: bool,
}

/// What narrows a rule, in words.
pub(super) fn describe(rule: &GrantRule) -> String {
    let parts = [
        Some(rule.tools.join(", ")),
        rule.paths
            .as_ref()
            .map(|paths| format!("on {}", paths.join(", "))),
        rule.command_prefix
            .as_ref()
            .map(|prefix| format!("starting with \"{prefix}\"")),
        rule.hosts
            .as_ref()
            .map(|hosts| format!("to {}", hosts.join(", "))),
        (rule.network == NetworkAccess::Full).then(|| "with the network".to_owned()),
        Some(format!(
            "for {}",
            rule.token.as_deref().unwrap_or("every token")
        )),
        Some(format!(
            "in {}",
            rule.session.as_deref().unwrap_or("any conversation")
        )),
        rule.ttl_secs.map(|secs| {
            format!(
                "for {}",
                indicatif::HumanDuration(std::time::Duration::from_secs(secs.into()))
            )
        }),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub(super) async fn grant(remote: &Remote, args: GrantArgs) -> Result {
    let GrantArgs {
        tools,
        token,
        session,
        ttl,
        paths,
        command_prefix,
        hosts,
        network,
    } = args;
    let network = if network {
        NetworkAccess::Full
    } else {
        NetworkAccess::None
    };
    let rule = GrantRule {
        tools,
        token,
        session,
        ttl_secs: ttl,
        paths,
        command_prefix,
        hosts,
        network,
    };
    let grant: GrantInfo = remote.operator()?.post(&["v1", "grants"], &rule).await?;
    remote.show(&grant, |grant| format!("{}  {}", grant.id, describe(&rule)))
}

pub(super) async fn list(remote: &Remote) -> Result {
    let row = |grant: &GrantInfo| {
        let GrantInfo {
            id,
            tools,
            token,
            session,
            paths,
            command_prefix,
            hosts,
            network,
            ..
        } = grant.clone();
        let command_prefix = command_prefix.and_then(|words| words.try_into().ok());
        let rule = GrantRule {
            tools,
            token,
            session,
            ttl_secs: None,
            paths,
            command_prefix,
            hosts,
            network,
        };
        let without_end = if grant.lasting {
            "the settings change"
        } else {
            "the daemon stops"
        };
        [
            id,
            describe(&rule),
            grant
                .expires
                .map_or(without_end.to_owned(), |time| time.local()),
        ]
    };
    let list: GrantList = remote.operator()?.get(&["v1", "grants"]).await?;
    remote.show(&list, |list| {
        output::table(
            ["ID", "COVERS", "UNTIL"],
            list.grants.iter().map(row),
            "There are no grants.",
        )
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
    let (daemon, change) = (
        remote.operator()?,
        PolicyChange {
            paused: Some(paused),
            ..PolicyChange::default()
        },
    );
    let policy: Policy = daemon
        .json(
            daemon
                .request(Method::PATCH, &["v1", "policy"])
                .json(&change),
        )
        .await?;
    remote.show(&policy, |policy| {
        if policy.paused {
            "Paused. \"toolbooth resume\" ends the pause."
        } else {
            "Resumed."
        }
        .to_owned()
    })
}
