//! Standing approvals. A grant covers a call only when it covers every effect of it.

mod binding;
mod hosts;
mod paths;
mod suggested;
#[cfg(test)]
mod tests;
mod words;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::watch;

pub(crate) use self::binding::{GrantedTool, unbound_limit};
use self::paths::PathPatterns;
pub(crate) use self::suggested::{suggested_grant, suggested_lasting_grant};
pub(crate) use self::words::in_words;
use crate::config::GrantRule;
use crate::contract::{
    CommandEffect, Effect, Intent, NetworkAccess, Result, Time, Token, ToolContext, random_id,
};

#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub id: String,
    pub rule: GrantRule,
    pub created: Time,
    /// Such a grant is made anew at each start, so revoking it lasts only until then.
    pub is_from_settings: bool,
    paths: PathPatterns,
}

impl Grant {
    /// Fails for a rule that is malformed. [`unbound_limit`] finds one that is merely pointless.
    pub(crate) fn new(rule: GrantRule) -> Result<Self> {
        Self::made_at(random_id("grant"), rule, Time::now())
    }

    pub(crate) fn made_at(id: String, rule: GrantRule, created: Time) -> Result<Self> {
        binding::check_form(&rule)?;
        Ok(Self {
            id,
            paths: PathPatterns::new(rule.paths.as_deref().unwrap_or_default())?,
            rule,
            created,
            is_from_settings: false,
        })
    }

    pub(crate) fn with_origin_in_settings(self) -> Self {
        Self {
            is_from_settings: true,
            ..self
        }
    }

    /// Whether the grant is kept in the data directory.
    pub(crate) fn is_stored(&self) -> bool {
        self.rule.lasting && !self.is_from_settings
    }

    pub(crate) fn expires(&self) -> Option<Time> {
        let lifetime = Duration::from_secs(self.rule.ttl_secs?.into());
        Some(self.created.plus(lifetime))
    }

    fn is_live(&self) -> bool {
        self.expires().is_none_or(|expires| Time::now() < expires)
    }

    pub(crate) fn covers(&self, context: &ToolContext, tool: &str, intent: &Intent) -> bool {
        if intent.always_asks || !self.is_live() || !self.is_for(context, tool) {
            return false;
        }
        if intent.is_connection && !self.rule.covers_connections() {
            return false;
        }
        if self.rule.undoable_only && !intent.can_be_undone() {
            return false;
        }
        let effects = &intent.effects;
        if self.rule.network != NetworkAccess::Full && effects.iter().any(Effect::has_full_network)
        {
            return false;
        }
        if !self.rule.names_effects() {
            return true;
        }
        // A call that declares no effects could do anything.
        !effects.is_empty()
            && effects
                .iter()
                .all(|effect| self.names_effect(effect, effects))
    }

    /// For a running call that goes on to a host that its plan did not name.
    pub(crate) fn lets_contact(&self, host: &str) -> bool {
        let hosts = self.rule.hosts.as_deref();
        hosts.is_none_or(|patterns| hosts::matches(patterns, host))
    }

    /// For a running call that changes a file that its plan may not have named.
    pub(crate) fn lets_write(&self, path: &str, can_be_undone: bool) -> bool {
        let is_named = !self.rule.names_effects() || self.paths.covers(path);
        is_named && (can_be_undone || !self.rule.undoable_only)
    }

    fn is_for(&self, context: &ToolContext, tool: &str) -> bool {
        let token = self.rule.token.as_deref();
        let session = self.rule.session.as_deref();
        self.rule.tools.iter().any(|granted| granted == tool)
            && token.is_none_or(|token| Token::name_covers(token, context.token_name()))
            && session.is_none_or(|session| Some(session) == context.session())
    }

    fn names_effect(&self, effect: &Effect, all: &[Effect]) -> bool {
        match effect {
            Effect::Read { path, recursive } | Effect::Write { path, recursive } => {
                if *recursive {
                    self.paths.covers_all_below(path)
                } else {
                    self.paths.covers(path)
                }
            }
            Effect::Command(command) => self.names_command(command),
            Effect::Network { host, method } => self.names_request(host, method.as_deref()),
            // What is done at a host is covered along with that host.
            Effect::Action { .. } => all
                .iter()
                .any(|other| matches!(other, Effect::Network { .. })),
        }
    }

    fn names_command(&self, command: &CommandEffect) -> bool {
        let rule = &self.rule;
        let Some(prefix) = &rule.command_prefix else {
            return false;
        };
        // A command can touch any file and, with the network, any host.
        if command.shell || rule.limits_files_or_requests() {
            return false;
        }
        if let Some(cwd) = &rule.cwd
            && paths::plain(cwd) != command.cwd
        {
            return false;
        }
        if rule.exact_command {
            return command.argv == prefix.words() && !command.input;
        }
        command.argv.starts_with(prefix.words())
    }

    fn names_request(&self, host: &str, method: Option<&str>) -> bool {
        let Some(methods) = &self.rule.methods else {
            return self.rule.hosts.is_some() && self.lets_contact(host);
        };
        let is_granted = |method: &str| {
            methods
                .iter()
                .any(|granted| granted.eq_ignore_ascii_case(method))
        };
        method.is_some_and(is_granted) && self.lets_contact(host)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Grants {
    all: RwLock<Vec<Arc<Grant>>>,
    revocations: watch::Sender<()>,
}

impl Grants {
    /// The receiver is marked as changed whenever a grant is taken back.
    pub(crate) fn revocations(&self) -> watch::Receiver<()> {
        self.revocations.subscribe()
    }

    pub(crate) fn add(&self, grant: Arc<Grant>) {
        let mut grants = self.all.write();
        grants.retain(|grant| grant.is_live() || grant.is_stored());
        grants.push(grant);
    }

    pub(crate) fn list(&self) -> Vec<Arc<Grant>> {
        let grants = self.all.read();
        grants
            .iter()
            .filter(|grant| grant.is_live())
            .cloned()
            .collect()
    }

    pub(super) fn covering(
        &self,
        context: &ToolContext,
        tool: &str,
        intent: &Intent,
    ) -> Option<Arc<Grant>> {
        let grants = self.all.read();
        let covering = |intent: &Intent| {
            let mut grants = grants.iter();
            grants.find(|grant| grant.covers(context, tool, intent))
        };
        // Each command of a shell line may have its own grant. The record names the first.
        let for_each_part = || {
            let found: Option<Vec<_>> = intent.split().iter().map(covering).collect();
            found?.first().copied()
        };
        covering(intent).or_else(for_each_part).cloned()
    }

    /// Removes the grants that `select` picks, and gives them.
    pub(crate) fn revoke(&self, select: impl Fn(&Grant) -> bool) -> Vec<Arc<Grant>> {
        let mut grants = self.all.write();
        self.revocations.send_replace(());
        grants.extract_if(.., |grant| select(grant)).collect()
    }

    /// Takes one tool out of every grant. Gives the grants that named it, as they are now.
    pub(crate) fn revoke_tool(&self, tool: &str) -> Vec<Arc<Grant>> {
        let mut grants = self.all.write();
        self.revocations.send_replace(());
        let mut touched = Vec::new();
        for grant in grants.iter_mut() {
            if grant.rule.tools.iter().any(|name| name == tool) {
                Arc::make_mut(grant).rule.tools.retain(|name| name != tool);
                touched.push(Arc::clone(grant));
            }
        }
        grants.retain(|grant| !grant.rule.tools.is_empty());
        touched
    }
}
