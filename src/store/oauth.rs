//! The access and refresh tokens of OAuth clients. Each stands for an ordinary token, and ends with it.

use std::sync::Arc;
use std::time::Duration;

use super::tokens::new_secret;
use super::{Result, Tokens};
use crate::contract::{Time, Token};

/// Of each token. Requests that are under way may still carry the ones before the newest.
const ACCESS_TOKENS_KEPT: u32 = 4;
/// Of each token, which is over a year of hourly refreshes. An older one is refused as unknown.
const SPENT_TOKENS_KEPT: u32 = 10_000;

pub(crate) struct RefreshToken {
    pub token: Arc<Token>,
    /// The hash of the id of the client that it was given to.
    client: Vec<u8>,
    pub is_spent: bool,
}

pub(crate) struct SecretPair {
    pub access: String,
    pub refresh: String,
}

fn hash_of(text: &str) -> Vec<u8> {
    blake3::hash(text.as_bytes()).as_bytes().to_vec()
}

impl RefreshToken {
    pub(crate) fn belongs_to(&self, client_id: &str) -> bool {
        self.client == hash_of(client_id)
    }
}

impl Tokens {
    fn with_identity(&self, identity: &str) -> Option<Arc<Token>> {
        let mut live = self.list().into_iter();
        live.find(|token| token.identity() == identity)
    }

    /// Spends the token's last refresh token, in the same transaction.
    pub(crate) async fn issue_pair(
        &self,
        token: &Arc<Token>,
        client_id: &str,
        lifetime: Duration,
    ) -> Result<SecretPair> {
        let pair = SecretPair {
            access: new_secret(),
            refresh: new_secret(),
        };
        let owner = token.identity();
        let mut transaction = self.pool.begin().await?;
        sqlx::query("UPDATE oauth_secrets SET kind = 'spent' WHERE owner = ? AND kind = 'refresh'")
            .bind(&owner)
            .execute(&mut *transaction)
            .await?;
        sqlx::query(
            "INSERT INTO oauth_secrets
             VALUES (?1, 'access', ?3, ?4, ?5), (?2, 'refresh', ?3, ?4, NULL)",
        )
        .bind(hash_of(&pair.access))
        .bind(hash_of(&pair.refresh))
        .bind(&owner)
        .bind(hash_of(client_id))
        .bind(Time::now().plus(lifetime).to_string())
        .execute(&mut *transaction)
        .await?;
        for (kind, kept) in [("access", ACCESS_TOKENS_KEPT), ("spent", SPENT_TOKENS_KEPT)] {
            sqlx::query(
                "DELETE FROM oauth_secrets WHERE rowid IN (
                     SELECT rowid FROM oauth_secrets WHERE owner = ? AND kind = ?
                     ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            )
            .bind(&owner)
            .bind(kind)
            .bind(kept)
            .execute(&mut *transaction)
            .await?;
        }
        transaction.commit().await?;
        self.load_access_tokens(std::slice::from_ref(token)).await?;
        Ok(pair)
    }

    /// `None` for an unknown secret, and for one whose token has ended.
    pub(crate) async fn find_refresh_token(&self, secret: &str) -> Result<Option<RefreshToken>> {
        let query = sqlx::query_as(
            "SELECT owner, client, kind = 'spent' FROM oauth_secrets
             WHERE hash = ? AND kind != 'access'",
        );
        let row: Option<(String, Vec<u8>, bool)> = query
            .bind(hash_of(secret))
            .fetch_optional(&self.pool)
            .await?;
        let Some((owner, client, is_spent)) = row else {
            return Ok(None);
        };
        let Some(token) = self.with_identity(&owner) else {
            return Ok(None);
        };
        Ok(Some(RefreshToken {
            token,
            client,
            is_spent,
        }))
    }

    /// Drops the access and refresh tokens of the tokens that had ended by `now`.
    pub(super) async fn expire_families(&self, now: Time) -> Result<()> {
        let query = sqlx::query_scalar("SELECT DISTINCT owner FROM oauth_secrets");
        let owners: Vec<String> = query.fetch_all(&self.pool).await?;
        // Read second, so that a token that is being made is not taken for one that has ended.
        let live = self.identities_at(now);
        for owner in owners.iter().filter(|owner| !live.contains(owner)) {
            let removal = sqlx::query("DELETE FROM oauth_secrets WHERE owner = ?").bind(owner);
            removal.execute(&self.pool).await?;
        }
        Ok(())
    }
}
