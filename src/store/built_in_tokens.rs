//! The operator's and the agent's token, which every daemon has.

use secrecy::SecretString;

use super::tokens::new_secret;
use super::{DataDir, Result, StoreError, Tokens};
use crate::contract::{Role, Time, Token, TokenScope};

/// A token that every daemon has. Its secret is in the environment or in a file of the data directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BuiltIn {
    Operator,
    Agent,
}

impl BuiltIn {
    pub(crate) const ALL: [Self; 2] = [Self::Operator, Self::Agent];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Agent => "agent",
        }
    }

    pub(crate) fn file(self) -> String {
        format!("{}.token", self.name())
    }

    pub(crate) fn variable(self) -> String {
        format!("TOOLBOOTH_{}_TOKEN", self.name().to_uppercase())
    }

    pub(crate) fn in_environment(self) -> Option<String> {
        std::env::var(self.variable())
            .ok()
            .map(|secret| secret.trim().to_owned())
            .filter(|secret| !secret.is_empty())
    }

    fn role(self) -> Role {
        match self {
            Self::Operator => Role::Operator,
            Self::Agent => Role::Agent,
        }
    }

    /// The secret in the token's variable or file. With neither, a new file is written.
    fn find_or_make_secret(self, folder: &DataDir) -> Result<String> {
        if let Some(secret) = self.in_environment() {
            return Ok(secret);
        }
        let file = self.file();
        if let Some(secret) = DataDir::read_line(folder.path(), &file)? {
            return Ok(secret);
        }
        let secret = new_secret();
        folder.write_private(&file, &secret)?;
        Ok(secret)
    }
}

impl Tokens {
    /// Makes the stored token agree with its variable or file, writing a new file if there is neither.
    /// Gives the secret, unless the operator revoked it.
    pub(crate) async fn sync(
        &self,
        built_in: BuiltIn,
        folder: &DataDir,
    ) -> Result<Option<SecretString>> {
        let name = built_in.name();
        let secret = built_in.find_or_make_secret(folder)?;
        if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(StoreError::Other(format!(
                "the {name} token must be one word of ASCII. \
                 Correct {}, or delete {} to get a new one",
                built_in.variable(),
                built_in.file()
            )));
        }
        let hash = blake3::hash(secret.as_bytes());
        if let Some(known) = self.with_hash(&hash) {
            if known.name != name {
                return Err(StoreError::Other(format!(
                    "the {name} token is the same as the {} token. Each needs its own",
                    known.name
                )));
            }
            return Ok(known.is_live().then(|| secret.into()));
        }
        if built_in == BuiltIn::Operator {
            // Browsers that the old secret signed in must not outlast it.
            self.revoke_operators_except(name).await?;
        }
        // A new secret keeps the token's history, undo and mode, unless the old one was revoked.
        let old = self.named(name).filter(|old| old.is_live());
        let created = old.as_ref().map_or_else(Time::now, |old| old.created);
        let mode = old.and_then(|old| old.mode());
        let scope = TokenScope::default();
        let token = Token::new(name.to_owned(), built_in.role(), scope, mode, created, None);
        self.save(hash, token).await?;
        Ok(Some(secret.into()))
    }

    async fn revoke_operators_except(&self, name: &str) -> Result<()> {
        for token in self.list() {
            if token.is_operator() && token.name != name {
                self.revoke(&token).await?;
            }
        }
        Ok(())
    }
}
