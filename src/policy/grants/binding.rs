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
        return refuse(
            "ttl_secs must be at least 1. Without it, the grant lasts until the daemon stops."
                .to_owned(),
        );
    }
    if rule.command_prefix.is_none() && (rule.exact_command || rule.cwd.is_some()) {
        return refuse("exact_command and cwd need a command_prefix.".to_owned());
    }
    match &rule.cwd {
        Some(cwd) => paths::check_inside_workspace("cwd", cwd),
        None => Ok(()),
    }
}

/// Says which limit of the rule cannot bind, and what to do. `bindable` is what its tools heed.
///
/// Such a limit never widens a grant: the calls that it was meant to narrow ask.
pub(crate) fn unbound_limit(rule: &GrantRule, bindable: &[GrantLimit]) -> Option<String> {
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
    let mut paths = rule.paths.iter().flatten();
    let mut hosts = rule.hosts.iter().flatten();
    paths
        .find_map(|pattern| unmatchable_path(pattern))
        .or_else(|| {
            let host = text::quoted(hosts.find(|pattern| !hosts::can_match(pattern))?);
            Some(format!(
                "hosts: {host} matches no host. Write it as a URL has it, in ASCII: example.com, \
             example.com:8080 or *.example.com."
            ))
        })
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
    let plain = paths::plain(pattern);
    let has_idle_part = plain != "." && plain.split('/').any(|part| part.is_empty() || part == ".");
    has_idle_part.then(|| format!("paths: {quoted} matches no path. Remove its \"//\" or \"/./\"."))
}
