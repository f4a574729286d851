//! `toolbooth mode`

use reqwest::Method;
use serde_json::json;

use super::prompt::Prompt;
use super::{Remote, Result, output};
use crate::contract::Mode;
use crate::policy::{Policy, PolicyChange};
use crate::server::routes::tokens::{TokenChange, TokenInfo, TokenList};
use crate::upstream::daemon::DaemonClient;

#[derive(clap::Args)]
pub(super) struct ModeArgs {
    /// Without it, the present mode is shown
    mode: Option<Mode>,
    /// Switch this token alone. That also outlasts a restart
    #[arg(long, value_name = "NAME")]
    token: Option<String>,
    /// Make the token follow the daemon's mode again
    #[arg(long, requires = "token", conflicts_with = "mode")]
    unset: bool,
    /// Turn auto mode on although it protects less on this machine
    #[arg(long)]
    yes: bool,
}

pub(super) async fn run(remote: &Remote, args: ModeArgs) -> Result {
    let daemon = remote.operator()?;
    if args.mode == Some(Mode::Auto) {
        confirm_auto(&daemon, args.yes).await?;
    }
    let is_switch = args.mode.is_some() || args.unset;
    if is_switch {
        switch(&daemon, args.token.as_deref(), args.mode).await?;
    }
    let policy: Policy = daemon.get(&["v1", "policy"]).await?;
    let TokenList { mut tokens } = daemon.get(&["v1", "tokens"]).await?;
    tokens.retain(|token| token.mode.is_some());
    let report = json!({"mode": policy.mode, "tokens": tokens});
    let is_temporary = is_switch && args.token.is_none();
    remote.show(&report, |_| describe(policy.mode, &tokens, is_temporary))
}

/// Switches the named token, or else the daemon.
async fn switch(daemon: &DaemonClient, token: Option<&str>, mode: Option<Mode>) -> Result {
    if let Some(name) = token {
        let request = daemon.request(Method::PATCH, &["v1", "tokens", name]);
        let change = TokenChange { mode };
        daemon.json::<TokenInfo>(request.json(&change)).await?;
    } else {
        let request = daemon.request(Method::PATCH, &["v1", "policy"]);
        let change = PolicyChange {
            mode,
            ..PolicyChange::default()
        };
        daemon.json::<Policy>(request.json(&change)).await?;
    }
    Ok(())
}

/// Says where auto mode protects less here, and fails unless the operator accepts that.
pub(super) async fn confirm_auto(daemon: &DaemonClient, is_confirmed: bool) -> Result {
    let policy: Policy = daemon.get(&["v1", "policy"]).await?;
    if policy.auto_warnings.is_empty() {
        return Ok(());
    }
    eprintln!("On this machine, in auto mode:");
    output::warnings(&policy.auto_warnings);
    if is_confirmed {
        return Ok(());
    }
    let Some(prompt) = Prompt::if_on_terminal() else {
        return Err("nothing was changed. To turn it on all the same, pass --yes".into());
    };
    let answer = prompt.ask("Turn it on? [y/N]").await?;
    if !matches!(answer.to_lowercase().as_str(), "y" | "yes") {
        return Err("nothing was changed".into());
    }
    Ok(())
}

fn describe(mode: Mode, tokens: &[TokenInfo], is_temporary: bool) -> String {
    let meaning = match mode {
        Mode::Ask => "changes and commands wait for you, unless a grant covers them",
        Mode::Auto => "what stays in the sandbox and can be undone runs unasked",
    };
    let mut lines = vec![format!("The daemon's mode is {mode}: {meaning}.")];
    if is_temporary {
        lines.push("After a restart, approvals.mode in the settings holds again.".to_owned());
    }
    for token in tokens {
        let own = token.mode.unwrap_or(mode);
        lines.push(format!("The token {} has its own mode: {own}.", token.name));
    }
    lines.join("\n")
}
