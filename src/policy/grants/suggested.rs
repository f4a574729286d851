//! The grant that is offered beside a waiting call. It covers further calls of the same kind, and
//! none that can do a greater harm.

use std::collections::BTreeSet;

use super::{Grant, paths};
use crate::config::{ArgvPrefix, GrantRule};
use crate::contract::{CommandEffect, Effect, Intent, NetworkAccess, ToolContext};

const WORKING_DAY_SECS: u32 = 8 * 3600;
/// A person does not read a longer list.
const MAX_PATHS: usize = 20;

/// What these do depends on the files that they are given, so the same words can do more next time.
const OPEN_ENDED: &[&str] = &[
    "awk", "bash", "bun", "bunx", "chmod", "cp", "dash", "dd", "deno", "env", "find", "mv", "nice",
    "node", "nohup", "npx", "perl", "php", "pipx", "python", "rm", "ruby", "sed", "sh", "sudo",
    "timeout", "uvx", "xargs", "zsh",
];

/// These change one file in a call, however much a grant names.
const ONE_FILE_TOOLS: [&str; 2] = ["write_file", "edit_file"];

/// `None` where no narrow rule would cover the call, as for a shell line of several commands.
pub(crate) fn suggested_grant(
    context: &ToolContext,
    tool: &str,
    intent: &Intent,
) -> Option<GrantRule> {
    if intent.is_open_ended || intent.is_too_large_to_undo {
        return None;
    }
    if let [only_part] = &intent.split()[..] {
        return suggested_grant(context, tool, only_part);
    }
    let mut rule = GrantRule {
        tools: vec![tool.to_owned()],
        token: Some(context.token.name.clone()),
        session: context.session.clone(),
        ttl_secs: Some(WORKING_DAY_SECS),
        ..GrantRule::default()
    };
    let mut paths = BTreeSet::new();
    let mut hosts = BTreeSet::new();
    let mut methods = BTreeSet::new();
    for effect in &intent.effects {
        match effect {
            Effect::Read { path, recursive } | Effect::Write { path, recursive } => {
                paths.insert(pattern_for(tool, path, *recursive));
            }
            Effect::Command(command) => name_command(&mut rule, command)?,
            // In a grant, this name would stand for many hosts.
            Effect::Network { host, .. } if host.contains('*') => return None,
            Effect::Network { host, method } => {
                hosts.insert(host.clone());
                methods.extend(method.clone());
            }
            Effect::Action { .. } => {}
        }
        if paths.len() > MAX_PATHS {
            return None;
        }
    }
    let writes = intent
        .effects
        .iter()
        .any(|effect| matches!(effect, Effect::Write { .. }));
    if intent.is_connection {
        rule.network = NetworkAccess::Hosts;
    }
    rule.undoable_only = writes && intent.can_be_undone();
    let listed = |set: BTreeSet<String>| (!set.is_empty()).then(|| Vec::from_iter(set));
    rule.paths = listed(paths);
    rule.hosts = listed(hosts);
    rule.methods = listed(methods);
    let grant = Grant::new(rule).ok()?;
    grant.covers(context, tool, intent).then_some(grant.rule)
}

/// For a command's host alone, which a project needs again every day.
pub(crate) fn suggested_lasting_grant(
    context: &ToolContext,
    tool: &str,
    intent: &Intent,
) -> Option<GrantRule> {
    if !intent.is_connection {
        return None;
    }
    Some(GrantRule {
        session: None,
        ttl_secs: None,
        lasting: true,
        ..suggested_grant(context, tool, intent)?
    })
}

fn pattern_for(tool: &str, path: &str, recursive: bool) -> String {
    let pattern = match path.rsplit_once('/') {
        _ if recursive => format!("{}/**", escape(path)),
        Some((folder, _)) if ONE_FILE_TOOLS.contains(&tool) => format!("{}/**", escape(folder)),
        Some((folder, _)) => format!("{}/*", escape(folder)),
        None => "*".to_owned(),
    };
    if paths::is_exclusion(&pattern) {
        format!("./{pattern}")
    } else {
        pattern
    }
}

fn escape(path: &str) -> String {
    globset::escape(path).replace('\\', "\\\\")
}

/// No further argument is harmless: `pytest --basetemp=src` empties `src`, and `npm test` takes
/// options that run any code.
fn name_command(rule: &mut GrantRule, command: &CommandEffect) -> Option<()> {
    if runs_open_ended_program(&command.argv) {
        return None;
    }
    rule.command_prefix = Some(ArgvPrefix::of(&command.argv));
    rule.exact_command = true;
    if command.network == NetworkAccess::Full {
        rule.network = NetworkAccess::Full;
    }
    rule.cwd = Some(command.cwd.clone());
    Some(())
}

/// Also behind a launcher, as in `uv run python`.
fn runs_open_ended_program(argv: &[String]) -> bool {
    let is_open_ended = |word: &String| {
        let name = word.rsplit('/').next().unwrap_or(word);
        OPEN_ENDED.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
    };
    if let [_, verb, launched, ..] = argv
        && ["run", "exec"].contains(&verb.as_str())
        && is_open_ended(launched)
    {
        return true;
    }
    argv.first().is_none_or(is_open_ended)
}
