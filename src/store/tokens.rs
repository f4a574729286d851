//! Tokens: stored as hashes, and held in memory so that authentication costs no query.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use blake3::Hash;
use parking_lot::RwLock;
use secrecy::{ExposeSecret, SecretString};
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row as _, SqlitePool};

use super::{Result, StoreError};
use crate::contract::{Mode, Role, Time, Token, TokenScope, random_bytes};

pub(crate) struct Tokens {
    pub(super) pool: SqlitePool,
    // Looking up a hash leaks nothing useful by timing, since a caller cannot choose the hash.
    by_hash: RwLock<HashMap<Hash, Arc<Token>>>,
    /// The short-lived secrets of OAuth clients.
    access_tokens: RwLock<HashMap<Hash, AccessToken>>,
}

struct AccessToken {
    token: Arc<Token>,
    expires: Time,
}

struct Row {
    name: String,
    hash: Vec<u8>,
    is_operator: bool,
    scope: String,
    created: String,
    expires: Option<String>,
    mode: Option<String>,
}

impl FromRow<'_, SqliteRow> for Row {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            name: row.try_get("name")?,
            hash: row.try_get("hash")?,
            is_operator: row.try_get("is_operator")?,
            scope: row.try_get("scope")?,
            created: row.try_get("created")?,
            expires: row.try_get("expires")?,
            mode: row.try_get("mode")?,
        })
    }
}

impl Row {
    fn damaged(&self) -> StoreError {
        StoreError::Other(format!("the stored token {} is damaged", self.name))
    }

    fn into_token(self) -> Result<Arc<Token>> {
        let role = if self.is_operator {
            Role::Operator
        } else {
            Role::Agent
        };
        let parse_time = |text: &str| text.parse::<Time>().map_err(|_| self.damaged());
        let created = parse_time(&self.created)?;
        let expires = self.expires.as_deref().map(parse_time).transpose()?;
        let scope = serde_json::from_str(&self.scope)?;
        let mode = serde_json::from_value(self.mode.into())?;
        Ok(Token::new(self.name, role, scope, mode, created, expires))
    }
}

pub(super) fn new_secret() -> String {
    format!("tb_{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()))
}

impl Tokens {
    pub(super) async fn load(pool: SqlitePool) -> Result<Self> {
        let rows: Vec<Row> = sqlx::query_as(
            "SELECT name, hash, is_operator, scope, created, expires, mode FROM tokens",
        )
        .fetch_all(&pool)
        .await?;
        let mut by_hash = HashMap::new();
        for row in rows {
            let hash = Hash::from_slice(&row.hash).map_err(|_| row.damaged())?;
            by_hash.insert(hash, row.into_token()?);
        }
        let tokens = Self {
            pool,
            by_hash: RwLock::new(by_hash),
            access_tokens: RwLock::default(),
        };
        tokens.load_access_tokens(&tokens.list()).await?;
        Ok(tokens)
    }

    /// Brings the access tokens of these tokens into memory.
    pub(super) async fn load_access_tokens(&self, tokens: &[Arc<Token>]) -> Result<()> {
        let query = sqlx::query_as(
            "SELECT hash, owner, expires FROM oauth_secrets
             WHERE kind = 'access' AND owner IN (SELECT value FROM json_each(?))",
        );
        let owners: HashMap<_, _> = tokens
            .iter()
            .map(|token| (token.identity(), token))
            .collect();
        let query = query.bind(serde_json::to_string(&Vec::from_iter(owners.keys()))?);
        let rows: Vec<(Vec<u8>, String, String)> = query.fetch_all(&self.pool).await?;
        let damaged = || StoreError::Other("a stored access token is damaged".to_owned());
        let mut by_hash = self.access_tokens.write();
        by_hash
            .retain(|_, held| held.token.is_live() && !owners.contains_key(&held.token.identity()));
        for (hash, owner, expires) in rows {
            let Some(token) = owners.get(&owner).filter(|token| token.is_live()) else {
                continue;
            };
            let token = Arc::clone(token);
            let hash = Hash::from_slice(&hash).map_err(|_| damaged())?;
            let expires = expires.parse().map_err(|_| damaged())?;
            by_hash.insert(hash, AccessToken { token, expires });
        }
        Ok(())
    }

    /// The token whose own secret has this hash, live or not.
    pub(super) fn with_hash(&self, hash: &Hash) -> Option<Arc<Token>> {
        self.by_hash.read().get(hash).cloned()
    }

    /// The token with this secret, live or not.
    pub(crate) fn find(&self, secret: &str) -> Option<Arc<Token>> {
        let hash = blake3::hash(secret.as_bytes());
        self.with_hash(&hash)
            .or_else(|| self.find_by_access_token(secret))
    }

    /// The token that an unexpired OAuth access token stands for, live or not.
    pub(crate) fn find_by_access_token(&self, secret: &str) -> Option<Arc<Token>> {
        let access_tokens = self.access_tokens.read();
        let found = access_tokens.get(&blake3::hash(secret.as_bytes()))?;
        (found.expires > Time::now()).then(|| Arc::clone(&found.token))
    }

    pub(crate) fn named(&self, name: &str) -> Option<Arc<Token>> {
        self.by_hash
            .read()
            .values()
            .find(|token| token.name == name)
            .cloned()
    }

    /// Live tokens, oldest first.
    pub(crate) fn list(&self) -> Vec<Arc<Token>> {
        let mut tokens: Vec<_> = self
            .by_hash
            .read()
            .values()
            .filter(|token| token.is_live())
            .cloned()
            .collect();
        tokens.sort_by_key(|token| token.created);
        tokens
    }

    /// The identities of the tokens that are not revoked, and have not expired by `time`.
    pub(crate) fn identities_at(&self, time: Time) -> Vec<String> {
        let tokens = self.by_hash.read();
        let live = tokens.values().filter(|token| token.is_live_at(time));
        live.map(|token| token.identity()).collect()
    }

    /// Makes a token, in place of any other of that name.
    pub(crate) async fn create(
        &self,
        name: String,
        role: Role,
        scope: TokenScope,
        mode: Option<Mode>,
        ttl: Option<Duration>,
    ) -> Result<(Arc<Token>, SecretString)> {
        let secret = SecretString::from(new_secret());
        let now = Time::now();
        let expires = ttl.map(|ttl| now.plus(ttl));
        let token = Token::new(name, role, scope, mode, now, expires);
        let hash = blake3::hash(secret.expose_secret().as_bytes());
        self.save(hash, Arc::clone(&token)).await?;
        Ok((token, secret))
    }

    /// The row stays, expired, so that a built-in token's file or variable does not bring it back.
    pub(crate) async fn revoke(&self, token: &Token) -> Result<()> {
        token.revoked.cancel();
        let expire = sqlx::query("UPDATE tokens SET expires = ? WHERE name = ?");
        expire
            .bind(Time::EPOCH.to_string())
            .bind(&token.name)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub(crate) async fn set_mode(&self, token: &Token, mode: Option<Mode>) -> Result<()> {
        sqlx::query("UPDATE tokens SET mode = ? WHERE name = ?")
            .bind(mode.map(|mode| mode.to_string()))
            .bind(&token.name)
            .execute(&self.pool)
            .await?;
        token.set_mode(mode);
        Ok(())
    }

    pub(super) async fn save(&self, hash: Hash, token: Arc<Token>) -> Result<()> {
        sqlx::query(
            "REPLACE INTO tokens (name, hash, is_operator, scope, created, expires, mode)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
        )
        .bind(&token.name)
        .bind(hash.as_slice())
        .bind(token.is_operator())
        .bind(serde_json::to_string(&token.scope)?)
        .bind(token.created.to_string())
        .bind(token.expires.map(|time| time.to_string()))
        .bind(token.mode().map(|mode| mode.to_string()))
        .execute(&self.pool)
        .await?;
        let mut by_hash = self.by_hash.write();
        by_hash.retain(|_, other| other.name != token.name);
        by_hash.insert(hash, token);
        Ok(())
    }
}
