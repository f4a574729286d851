//! What a grant covers, for the person who is asked to give it.

use super::paths::{self, Shape};
use crate::config::GrantRule;
use crate::contract::{NetworkAccess, text};

/// The rule in one phrase, and then what that comes to.
pub(crate) fn in_words(rule: &GrantRule) -> String {
    format!("{}. {}", phrase(rule), consequences(rule).join(" "))
}

fn phrase(rule: &GrantRule) -> String {
    let mut parts = vec![rule.tools.join(", ")];
    if let Some(paths) = &rule.paths {
        parts.push(format!("on {}", paths.join(", ")));
    }
    if let Some(prefix) = &rule.command_prefix {
        let verb = if rule.exact_command {
            "running exactly"
        } else {
            "starting with"
        };
        parts.push(format!("{verb} \"{prefix}\""));
    }
    if let Some(hosts) = &rule.hosts {
        parts.push(format!("to {}", hosts.join(", ")));
    }
    if rule.network == NetworkAccess::Full {
        parts.push("with the network".to_owned());
    }
    parts.push(format!(
        "for {}",
        rule.token.as_deref().unwrap_or("every token")
    ));
    parts.push(format!(
        "in {}",
        rule.session.as_deref().unwrap_or("any conversation")
    ));
    if let Some(secs) = rule.ttl_secs {
        parts.push(format!("for {}", span(secs)));
    }
    parts.join(" ")
}

fn consequences(rule: &GrantRule) -> Vec<String> {
    let mut sentences = Vec::new();
    if !rule.names_effects() {
        sentences.push("It covers any arguments.".to_owned());
    }
    match &rule.paths {
        Some(patterns)
            if patterns.is_empty() || patterns.iter().any(|path| paths::is_exclusion(path)) =>
        {
            sentences.push("It covers no path.".to_owned());
        }
        Some(patterns) => {
            let places: Vec<_> = patterns.iter().map(|pattern| place(pattern)).collect();
            // Beside a host, a path would be read as part of a URL.
            let subject = if rule.hosts.is_some() || rule.methods.is_some() {
                "In the workspace, it"
            } else {
                "It"
            };
            sentences.push(format!("{subject} covers {}.", places.join("; and ")));
        }
        None => {}
    }
    if rule.command_prefix.is_some() {
        sentences.push(command_reach(rule));
    }
    if let Some(methods) = &rule.methods {
        let hosts = if rule.hosts.is_some() {
            "to any URL there"
        } else {
            "to any host"
        };
        let methods = methods.join(", ").to_ascii_uppercase();
        sentences.push(format!("It covers only {methods} requests {hosts}."));
    } else if rule.covers_connections() {
        sentences.push(
            "It covers all that is sent there, which can be anything that the agent has read. \
             It lets no command run."
                .to_owned(),
        );
    } else if rule.hosts.is_some() {
        sentences.push(
            "It covers all requests to any URL there, also those that change or delete.".to_owned(),
        );
    }
    if rule.network == NetworkAccess::Hosts && rule.hosts.is_none() {
        sentences
            .push("The commands that it covers run unasked, and ask for each host.".to_owned());
    }
    if rule.undoable_only {
        sentences.push("What cannot be undone still asks.".to_owned());
    }
    if rule.lasting {
        sentences.push("It holds across restarts.".to_owned());
    }
    sentences
}

fn place(pattern: &str) -> String {
    match paths::shape(pattern) {
        Shape::Everything => "the whole workspace".to_owned(),
        Shape::Plain(folders) | Shape::Below(folders) => match paths::literal(folders) {
            Some(path) => format!("{} and all below it", text::quoted(&path)),
            None => format!("each folder that matches {folders}, and all below it"),
        },
        Shape::Glob("*") => "single files in the top folder, and no subfolder".to_owned(),
        Shape::Glob(glob) => match glob.strip_suffix("/*").and_then(paths::literal) {
            Some(folder) => format!(
                "single files directly in {}, and no subfolder",
                text::quoted(&folder)
            ),
            None => format!("single files that match {glob}"),
        },
    }
}

fn command_reach(rule: &GrantRule) -> String {
    if rule.limits_files_or_requests() {
        return "It covers no command.".to_owned();
    }
    let arguments = if rule.exact_command {
        "no other arguments"
    } else {
        "any further arguments"
    };
    let folder = match rule.cwd.as_deref().map(paths::plain) {
        None => "in any folder".to_owned(),
        Some(".") => "in the top folder".to_owned(),
        Some(cwd) => format!("in {}", text::quoted(cwd)),
    };
    format!(
        "It covers that command {folder} with {arguments}, and whatever it runs from the \
         workspace, also with undo: false."
    )
}

/// In the largest unit that says it exactly.
fn span(secs: u32) -> String {
    let units = [("day", 86_400), ("hour", 3600), ("minute", 60)];
    let exact = units
        .into_iter()
        .find(|(_, length)| secs.is_multiple_of(*length));
    let (unit, length) = exact.unwrap_or(("second", 1));
    let plural = if secs == length { "" } else { "s" };
    format!("{} {unit}{plural}", secs / length)
}
