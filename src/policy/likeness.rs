//! The grant that is offered beside a waiting call: narrow enough to say yes to, and wide enough to be asked less.

use std::collections::BTreeSet;

use super::{ApprovalRequest, Grant};
use crate::config::{ArgvPrefix, GrantRule};
use crate::contract::Effect;

const WORKING_DAY_SECS: u32 = 8 * 3600;

/// `None` where no narrow rule would cover the call, as for a shell line.
pub(crate) fn rule_for_the_like(request: &ApprovalRequest) -> Option<GrantRule> {
    let ApprovalRequest { context, tool, intent, .. } = request;
    let mut rule = GrantRule {
        tools: vec![tool.clone()],
        token: Some(context.token.name.clone()),
        session: context.session.clone(),
        ttl_secs: Some(WORKING_DAY_SECS),
        ..GrantRule::default()
    };
    let (mut paths, mut hosts) = (BTreeSet::new(), BTreeSet::new());
    for effect in &intent.effects {
        match effect {
            Effect::Read { path, recursive } | Effect::Write { path, recursive } => {
                paths.insert(match path.rsplit_once('/') {
                    _ if *recursive => format!("{}/**", globset::escape(path)),
                    Some((folder, _)) => format!("{}/**", globset::escape(folder)),
                    None => "*".to_owned(),
                });
            }
            Effect::Command(command) => {
                // `cargo test` tells what runs, and `python -c` does not.
                let is_subcommand =
                    |word: &String| !word.starts_with('-') && word.chars().all(|c| c.is_ascii_lowercase() || c == '-');
                let length = if command.argv.get(1).is_some_and(is_subcommand) { 2 } else { command.argv.len() };
                rule.command_prefix = Some(ArgvPrefix::of(&command.argv[..length]));
                rule.network = command.network;
            }
            Effect::Network { host } => drop(hosts.insert(host.clone())),
            Effect::Action { .. } => {}
        }
    }
    let listed = |set: BTreeSet<String>| (!set.is_empty()).then(|| Vec::from_iter(set));
    (rule.paths, rule.hosts) = (listed(paths), listed(hosts));
    Grant::new(rule.clone(), false).ok()?.covers(context, tool, &intent.effects).then_some(rule)
}
