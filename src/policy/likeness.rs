//! The grant that is offered beside a waiting call: narrow enough to say yes to, and wide enough to be asked less.

use std::collections::BTreeSet;

use super::{ApprovalRequest, Grant};
use crate::config::{ArgvPrefix, GrantRule};
use crate::contract::Effect;

const WORKING_DAY_SECS: u32 = 8 * 3600;

/// Programs whose first words do not bound what they do, or whose further words name more to destroy.
const OPEN_ENDED: &str = "awk bash bun bunx chmod cp dash dd deno env find mv nice node nohup npx perl php pipx python rm ruby sed sh sudo timeout uvx xargs zsh";

/// Such as `cargo test`, `npm run build` or `pytest`.
fn telling_words(argv: &[String]) -> Option<&[String]> {
    let program = argv
        .first()?
        .rsplit('/')
        .next()?
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_subcommand = |word: &str| {
        !word.starts_with('-') && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
    };
    match argv.get(1).map(String::as_str) {
        _ if OPEN_ENDED.split(' ').any(|other| other == program) => None,
        Some("run" | "exec") if argv.len() > 2 => telling_words(&argv[2..])
            .filter(|_| !argv[2].starts_with('-'))
            .map(|_| &argv[..3]),
        Some(word) if is_subcommand(word) => Some(&argv[..2]),
        _ => Some(argv),
    }
}

/// `None` where no narrow rule would cover the call, as for a shell line.
pub(crate) fn rule_for_the_like(request: &ApprovalRequest) -> Option<GrantRule> {
    let ApprovalRequest {
        context,
        tool,
        intent,
        ..
    } = request;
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
                rule.command_prefix = Some(ArgvPrefix::of(telling_words(&command.argv)?));
                rule.network = command.network;
            }
            Effect::Network { host } => drop(hosts.insert(host.clone())),
            Effect::Action { .. } => {}
        }
    }
    let listed = |set: BTreeSet<String>| (!set.is_empty()).then(|| Vec::from_iter(set));
    (rule.paths, rule.hosts) = (listed(paths), listed(hosts));
    Grant::new(rule.clone(), false)
        .ok()?
        .covers(context, tool, &intent.effects)
        .then_some(rule)
}
