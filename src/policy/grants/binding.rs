//! Whether a rule says something that can be enforced.

use super::{hosts, paths};
use crate::config::GrantRule;
use crate::contract::{ErrorCode, GrantLimit, NetworkAccess, Result, text};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

pub(super) fn check_form(rule: &GrantRule) -> Result<()> {
    let refuse = |detail: String| Err(ErrorCode::InvalidRequest.with(detail));
    for host in rule.hosts.iter().flatten() {
        if host.contains('/') || host.is_empty() {
            let host = text::quoted(host);
            return refuse(format!(
                "hosts: {host} must be a bare name, such as example.com."
            ));
        }
    }
    for method in rule.methods.iter().flatten() {
        if !METHODS
            .iter()
            .any(|known| known.eq_ignore_ascii_case(method))
        {
            let method = text::quoted(method);
            return refuse(format!(
                "methods: {method} is not one of {}.",
                METHODS.join(", ")
            ));
        }
    }
    if rule.ttl_secs == Some(0) {
        return refuse("ttl_secs must be at least 1. Leave it out for no time limit.".to_owned());
    }
    if rule.command_prefix.is_none() && (rule.exact_command || rule.cwd.is_some()) {
        return refuse("exact_command and cwd need a command_prefix.".to_owned());
    }
    match &rule.cwd {
        Some(cwd) if cwd.contains(['*', '?']) || paths::has_redundant_part(cwd) => refuse(format!(
            "cwd: {} must name one folder plainly, such as crates/core.",
            text::quoted(cwd)
        )),
        Some(cwd) => paths::check_inside_workspace("cwd", cwd),
        None => Ok(()),
    }
}

/// A tool of a rule, and the limits that can bind its calls.
pub(crate) struct GrantedTool<'a> {
    pub name: &'a str,
    pub limits: &'static [GrantLimit],
}

/// Says which limit of the rule cannot bind, and what to do.
///
/// Such a limit never widens a grant: the calls that it was meant to narrow ask.
pub(crate) fn unbound_limit(rule: &GrantRule, tools: &[GrantedTool<'_>]) -> Option<String> {
    let mut bindable: Vec<_> = tools.iter().flat_map(|tool| tool.limits).copied().collect();
    if rule.command_prefix.is_some() && rule.limits_files_or_requests() {
        return Some(
            "A command cannot be held to paths, hosts or methods, so with those command_prefix \
             covers nothing. Make one grant for the command, and another for the rest."
                .to_owned(),
        );
    }
    let opens_network =
        rule.network == NetworkAccess::Full && bindable.contains(&GrantLimit::Command);
    if opens_network && rule.hosts.is_some() {
        return Some(
            "A command with the full network cannot be held to hosts. Leave out one of the two."
                .to_owned(),
        );
    }
    if bindable.contains(&GrantLimit::Command) && rule.hosts.is_some() {
        if rule.covers_connections() {
            bindable.push(GrantLimit::Hosts);
        } else if rule.names_hosts_for_commands() {
            return Some(
                "A command's connections cannot be held to methods, or undone. \
                 Leave out methods and undoable_only."
                    .to_owned(),
            );
        } else if !bindable.contains(&GrantLimit::Hosts) {
            let advice = "To let commands connect to them, set network to \"hosts\".";
            return Some(format!("{} {advice}", binds_no_tool("hosts", rule)));
        }
    }
    let lists = [
        ("paths", GrantLimit::Paths, &rule.paths),
        ("hosts", GrantLimit::Hosts, &rule.hosts),
        ("methods", GrantLimit::Methods, &rule.methods),
    ];
    for (field, limit, list) in lists {
        match list {
            Some(list) if list.is_empty() => {
                return Some(format!(
                    "{field} is empty, so it covers nothing. Leave it out, or fill it."
                ));
            }
            Some(_) if !bindable.contains(&limit) => return Some(binds_no_tool(field, rule)),
            _ => {}
        }
    }
    if rule.command_prefix.is_some() && !bindable.contains(&GrantLimit::Command) {
        return Some(binds_no_tool("command_prefix", rule));
    }
    if rule.session.as_deref() == Some("") {
        return Some("session is empty, so it matches no conversation. Leave it out.".to_owned());
    }
    let mut paths = rule.paths.iter().flatten();
    let mut hosts = rule.hosts.iter().flatten();
    paths
        .find_map(|pattern| unmatchable_path(pattern))
        .or_else(|| hosts.find_map(|pattern| unmatchable_host(pattern)))
        .or_else(|| unmatchable_prefix(rule))
        .or_else(|| tools.iter().find_map(|tool| never_covered(rule, tool)))
}

/// A rule that names effects covers a tool only if it names those that the tool always has.
fn never_covered(rule: &GrantRule, tool: &GrantedTool<'_>) -> Option<String> {
    let is_given = |limit: &GrantLimit| match limit {
        GrantLimit::Paths => rule.paths.is_some(),
        GrantLimit::Command => rule.command_prefix.is_some() || rule.covers_connections(),
        GrantLimit::Hosts => rule.hosts.is_some(),
        GrantLimit::Methods => rule.methods.is_some(),
    };
    let name = tool.name;
    if !rule.names_effects() {
        return None;
    }
    if !tool.limits.iter().any(is_given) {
        return Some(format!(
            "These limits cannot bind {name}, so they cover none of its calls. \
             Give it a grant of its own."
        ));
    }
    let sends_requests = tool.limits.contains(&GrantLimit::Methods);
    if sends_requests && rule.hosts.is_none() && rule.methods.is_none() {
        return Some(format!(
            "paths are files of the workspace, and alone cover no request of {name}. Add hosts."
        ));
    }
    None
}

fn unmatchable_host(pattern: &str) -> Option<String> {
    if hosts::can_match(pattern) {
        return None;
    }
    Some(format!(
        "hosts: {} matches no host. Write it as a URL has it, in ASCII: example.com, \
         example.com:8080 or *.example.com.",
        text::quoted(pattern)
    ))
}

/// The words are compared as they are, with those of each command in a line.
fn unmatchable_prefix(rule: &GrantRule) -> Option<String> {
    // An exact command can have such a word as an argument.
    if rule.exact_command {
        return None;
    }
    let prefix = rule.command_prefix.as_ref()?;
    let words = prefix.words();
    let is_shell_word = |word: &&String| ["*", "&&", "||", "|"].contains(&word.as_str());
    let assignment = words.first().filter(|program| program.contains('='));
    let word = assignment.or(words.iter().find(is_shell_word))?;
    Some(format!(
        "command_prefix: {} would be matched as a plain word. Give only the first words of one \
         command. Further arguments are covered without a \"*\".",
        text::quoted(word)
    ))
}

fn binds_no_tool(field: &str, rule: &GrantRule) -> String {
    let tools = rule.tools.join(", ");
    format!("{field} cannot limit {tools}. Leave it out, or name a tool that it applies to.")
}

fn unmatchable_path(pattern: &str) -> Option<String> {
    let quoted = text::quoted(pattern);
    if paths::is_exclusion(pattern) {
        return Some(format!(
            "paths: {quoted} cannot exclude anything, and with it no path is covered. \
             Name only what is allowed."
        ));
    }
    if paths::has_redundant_part(pattern) {
        return Some(format!(
            "paths: {quoted} matches no path. Remove its \"//\" or \"/./\"."
        ));
    }
    None
}
