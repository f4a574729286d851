//! `Idempotency-Key`: a call that is sent again acts once.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use blake3::Hash;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::{Attempt, Subject};
use crate::contract::{ErrorCode, Result, json};
use crate::registry::{DecidedBy, Reply};

/// Makes a retry that overtakes its original wait for it.
#[derive(Default)]
pub(in crate::registry) struct KeysInUse(Mutex<HashMap<Hash, Weak<tokio::sync::Mutex<()>>>>);

impl KeysInUse {
    fn lock_for(&self, key: Hash) -> Arc<tokio::sync::Mutex<()>> {
        let mut keys = self.0.lock();
        keys.retain(|_, lock| lock.strong_count() > 0);
        let lock = keys.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        keys.insert(key, Arc::downgrade(&lock));
        lock
    }
}

/// A key that this attempt is the first to use.
pub(super) struct Key {
    key: Hash,
    request: Hash,
    is_stored: bool,
    _guard: OwnedMutexGuard<()>,
}

impl Attempt {
    /// Gives the reply of the call that already ran under this key, if there was one.
    pub(super) async fn claim_key(
        &mut self,
        key: &str,
        subject: &Subject,
    ) -> Result<Option<Reply>> {
        self.decided_by(DecidedBy::IdempotencyKey);
        let conflict = |detail: &str| ErrorCode::Conflict.with(detail);
        let key = json::hash(&(self.context.token.identity(), key));
        let request = json::hash(&(
            &subject.tool.spec().name,
            &subject.arguments,
            &self.context.working_directory,
        ));
        let locking = self.registry.keys_in_use.lock_for(key).lock_owned();
        let Some(guard) = self.wait_for(locking, self.reply_due()).await? else {
            return Err(conflict(
                "The first call with this Idempotency-Key is still under way. Retry later.",
            ));
        };
        let Some(earlier) = self.registry.store.idempotency.find(&key).await? else {
            self.idempotency = Some(Key {
                key,
                request,
                is_stored: false,
                _guard: guard,
            });
            return Ok(None);
        };
        if earlier.request != request.as_slice() {
            return Err(conflict(
                "This Idempotency-Key was used for a different call. \
                 Give each call a key of its own.",
            ));
        }
        if let Some(stored) = &earlier.reply
            && let Ok(reply) = serde_json::from_str::<Reply>(stored)
        {
            return Ok(Some(reply));
        }
        Err(conflict(&format!(
            "Call {} had this Idempotency-Key and may have acted, but it was interrupted or its \
             reply is no longer kept. Check what it did, then use a new key.",
            earlier.call_id
        )))
    }

    /// Stores the key before the call acts, so that a crash cannot free it.
    pub(super) async fn hold_key(&mut self) -> Result<()> {
        if let Some(held) = &mut self.idempotency {
            self.registry
                .store
                .idempotency
                .save(&held.key, &held.request, self.record.call_id, None)
                .await?;
            held.is_stored = true;
        }
        Ok(())
    }

    /// Keeps the reply of a call that ran, and frees the key of one that did not.
    pub(super) async fn settle_key(&mut self, reply: Option<&Reply>) {
        let Some(held) = self.idempotency.take() else {
            return;
        };
        let keys = &self.registry.store.idempotency;
        let settled = match reply {
            // The call was dropped before it could act, so a retry may run it.
            Some(reply) if !held.is_stored && was_cancelled(reply) => Ok(()),
            Some(reply) => {
                let stored = serde_json::to_string(reply).ok();
                keys.save(&held.key, &held.request, reply.call_id, stored)
                    .await
            }
            None if held.is_stored => keys.forget(&held.key).await,
            None => Ok(()),
        };
        if let Err(error) = settled {
            tracing::warn!(%error, "the reply for an idempotency key could not be stored");
        }
    }
}

fn was_cancelled(reply: &Reply) -> bool {
    matches!(&reply.result, Err(error) if error.code == ErrorCode::Cancelled)
}
