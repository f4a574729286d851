//! Standing approvals. A grant covers a call only when it covers every effect of it.

use std::sync::Arc;
use std::time::Duration;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use parking_lot::RwLock;

use crate::config::GrantRule;
use crate::contract::{
    Effect, ErrorCode, NetworkAccess, Result, Time, ToolContext, random_id, text,
};

#[derive(Debug)]
pub(crate) struct Grant {
    pub id: String,
    pub rule: GrantRule,
    pub created: Time,
    pub expires: Option<Time>,
    /// It comes from the settings, so it is back after a restart.
    pub lasting: bool,
    paths: GlobSet,
}

impl Grant {
    pub(crate) fn new(rule: GrantRule, lasting: bool) -> Result<Self> {
        if let Some(host) = rule
            .hosts
            .iter()
            .flatten()
            .find(|host| host.contains('/') || host.is_empty())
        {
            return Err(ErrorCode::InvalidRequest.with(format!(
                "hosts: {} must be a bare name, such as example.com.",
                text::quoted(host)
            )));
        }
        if rule.ttl_secs == Some(0) {
            return Err(ErrorCode::InvalidRequest.with(
                "ttl_secs must be at least 1. Without it, the grant lasts until the daemon stops.",
            ));
        }
        let created = Time::now();
        Ok(Self {
            id: random_id("grant"),
            expires: rule
                .ttl_secs
                .map(|secs| created.plus(Duration::from_secs(secs.into()))),
            paths: path_globs(rule.paths.as_deref().unwrap_or_default())?,
            rule,
            created,
            lasting,
        })
    }

    fn is_live(&self) -> bool {
        self.expires.is_none_or(|expires| Time::now() < expires)
    }

    pub(crate) fn covers(&self, context: &ToolContext, tool: &str, effects: &[Effect]) -> bool {
        let rule = &self.rule;
        let narrowed =
            rule.paths.is_some() || rule.command_prefix.is_some() || rule.hosts.is_some();
        let opens_network = |effect: &Effect| matches!(effect, Effect::Command(command) if command.network == NetworkAccess::Full);
        self.is_live()
            && rule.tools.iter().any(|granted| granted == tool)
            && rule
                .token
                .as_ref()
                .is_none_or(|token| *token == context.token.name)
            && rule
                .session
                .as_deref()
                .is_none_or(|session| Some(session) == context.session())
            && (rule.network == NetworkAccess::Full || !effects.iter().any(opens_network))
            && (!narrowed
                || (!effects.is_empty()
                    && effects.iter().all(|effect| self.names(effect, effects))))
    }

    pub(crate) fn names_host(&self, host: &str) -> bool {
        self.rule
            .hosts
            .iter()
            .flatten()
            .any(|pattern| host_matches(pattern, host))
    }

    fn names(&self, effect: &Effect, all: &[Effect]) -> bool {
        match effect {
            Effect::Read { path, recursive } | Effect::Write { path, recursive } => {
                // Only a glob that takes any name at any depth matches these two made-up ones.
                let all_below = || {
                    ["\u{1}", "\u{1}/\u{1}"]
                        .iter()
                        .all(|rest| self.paths.is_match(format!("{path}/{rest}")))
                };
                if *recursive {
                    all_below()
                } else {
                    self.paths.is_match(path)
                }
            }
            Effect::Command(command) => {
                !command.shell
                    && self
                        .rule
                        .command_prefix
                        .as_ref()
                        .is_some_and(|start| command.argv.starts_with(start.words()))
            }
            Effect::Network { host } => self.names_host(host),
            // What is done at a host is covered along with that host.
            Effect::Action { .. } => all
                .iter()
                .any(|other| matches!(other, Effect::Network { .. })),
        }
    }
}

fn path_globs(patterns: &[String]) -> Result<GlobSet> {
    let invalid = |cause: String| ErrorCode::InvalidRequest.with(format!("paths: {cause}"));
    let mut globs = GlobSetBuilder::new();
    for pattern in patterns {
        if pattern.is_empty()
            || pattern.starts_with('/')
            || pattern.split('/').any(|part| part == "..")
        {
            return Err(invalid(format!(
                "{} must be a path or glob from the workspace root.",
                text::quoted(pattern)
            )));
        }
        let pattern = match pattern.trim_start_matches("./").trim_end_matches('/') {
            "" | "." => "**",
            pattern => pattern,
        };
        let below = (!pattern.contains(['*', '?', '[', '{'])).then(|| format!("{pattern}/**"));
        for pattern in [Some(pattern), below.as_deref()].into_iter().flatten() {
            let glob = GlobBuilder::new(pattern).literal_separator(true).build();
            globs.add(glob.map_err(|error| invalid(error.to_string()))?);
        }
    }
    globs.build().map_err(|error| invalid(error.to_string()))
}

fn host_matches(pattern: &str, host_and_port: &str) -> bool {
    let pattern = pattern.to_ascii_lowercase();
    let host = host_and_port
        .rsplit_once(':')
        .map_or(host_and_port, |(host, _)| host);
    [host, host_and_port]
        .iter()
        .any(|name| match pattern.strip_prefix('*') {
            Some(suffix) => suffix.starts_with('.') && name.ends_with(suffix),
            None => **name == pattern,
        })
}

#[derive(Debug, Default)]
pub(crate) struct Grants(RwLock<Vec<Arc<Grant>>>);

impl Grants {
    pub(crate) fn add(&self, grant: Arc<Grant>) {
        let mut grants = self.0.write();
        grants.retain(|grant| grant.is_live());
        grants.push(grant);
    }

    pub(crate) fn list(&self) -> Vec<Arc<Grant>> {
        self.0
            .read()
            .iter()
            .filter(|grant| grant.is_live())
            .cloned()
            .collect()
    }

    pub(crate) fn covering(
        &self,
        context: &ToolContext,
        tool: &str,
        effects: &[Effect],
    ) -> Option<Arc<Grant>> {
        self.0
            .read()
            .iter()
            .find(|grant| grant.covers(context, tool, effects))
            .cloned()
    }

    /// Removes the grants that `select` picks, and gives their ids.
    pub(crate) fn revoke(&self, select: impl Fn(&Grant) -> bool) -> Vec<String> {
        self.0
            .write()
            .extract_if(.., |grant| select(grant))
            .map(|grant| grant.id.clone())
            .collect()
    }

    /// Takes one tool out of every grant, and gives the ids of the grants that named it.
    pub(crate) fn revoke_tool(&self, tool: &str) -> Vec<String> {
        let mut grants = self.0.write();
        let mut touched = Vec::new();
        for grant in grants
            .iter_mut()
            .filter(|grant| grant.rule.tools.iter().any(|name| name == tool))
        {
            let mut rule = grant.rule.clone();
            rule.tools.retain(|name| name != tool);
            touched.push(grant.id.clone());
            *grant = Arc::new(Grant {
                id: grant.id.clone(),
                rule,
                paths: grant.paths.clone(),
                ..**grant
            });
        }
        grants.retain(|grant| !grant.rule.tools.is_empty());
        touched
    }
}
