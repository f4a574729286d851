//! Calls that wait for the operator, from the request until the decision is used.

use std::sync::Arc;
use std::time::Duration;

use blake3::Hash;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use crate::config::ApprovalSettings;
use crate::contract::{
    CallId, Effect, ErrorCode, Intent, Result, Time, ToolContext, ToolForm, json, random_id,
};

/// The arguments that one token may keep waiting. Six of the largest writes fit by default.
const MAX_PENDING_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(crate) struct ApprovalRequest {
    pub context: Arc<ToolContext>,
    pub tool: String,
    pub form: ToolForm,
    pub arguments: Arc<Value>,
    /// Equal for calls that are the same in caller, tool and arguments.
    pub call_key: Hash,
    /// The keys of earlier requests that approving this one approves again.
    pub renewed_keys: Vec<Hash>,
    pub intent: Intent,
    /// Auto mode would cover it, if the journal had room.
    pub lacks_room: bool,
}

impl ApprovalRequest {
    /// Only its own request can carry the file, so `resume_call` is of no use to it.
    pub(crate) fn is_download(&self) -> bool {
        self.form == ToolForm::Raw && !self.intent.effects.iter().any(Effect::changes_something)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Pending,
    /// The call may run once, as previewed.
    Approved,
    /// A new grant or auto mode covers the call, so it is judged again as if it were new.
    Granted,
    Denied(Option<String>),
    /// The decision was spent on this call.
    Used(CallId),
    /// It expired, its token was revoked, or a newer preview of the same call replaced it.
    Lapsed,
}

#[derive(Debug)]
pub(crate) struct Ticket {
    pub id: String,
    /// Opens its card in the console, for an operator who is signed in there.
    pub url: String,
    pub request: ApprovalRequest,
    pub requested: Time,
    pub expires: Time,
    bytes: usize,
    decision: watch::Sender<Decision>,
}

impl Ticket {
    pub(crate) fn decision(&self) -> Decision {
        self.decision.borrow().clone()
    }

    /// Whether a call or a connection is being held for the decision.
    pub(crate) fn is_awaited(&self) -> bool {
        self.decision.receiver_count() > 0
    }

    pub(crate) async fn decided(&self) {
        // The ticket owns the sender, so the channel cannot close.
        drop(
            self.decision
                .subscribe()
                .wait_for(|decision| *decision != Decision::Pending)
                .await,
        );
    }

    /// Moves to `next` only from a state that `from` accepts, so that of two racing callers one wins.
    fn advance(&self, from: impl Fn(&Decision) -> bool, next: Decision) -> bool {
        self.decision.send_if_modified(|decision| {
            let allowed = from(decision);
            if allowed {
                *decision = next;
            }
            allowed
        })
    }

    pub(crate) fn decide(&self, decision: Decision) -> bool {
        self.advance(|now| *now == Decision::Pending, decision)
    }

    /// Spends the decision on `call`. Only one call ever succeeds.
    pub(crate) fn spend(&self, call: CallId) -> bool {
        self.advance(
            |now| matches!(now, Decision::Approved | Decision::Granted),
            Decision::Used(call),
        )
    }
}

#[derive(Debug)]
struct Slot {
    ticket: Arc<Ticket>,
    /// The same call, sent again, meets this ticket instead of asking anew.
    open: bool,
}

#[derive(Debug)]
pub(crate) struct Approvals {
    settings: ApprovalSettings,
    public_url: String,
    slots: Mutex<Vec<Slot>>,
}

impl Approvals {
    pub(crate) fn new(settings: &ApprovalSettings, public_url: &str) -> Self {
        Self {
            public_url: public_url.to_owned(),
            settings: settings.clone(),
            slots: Mutex::default(),
        }
    }

    /// Files a request, or joins the identical one. The flag tells whether the ticket is new.
    pub(crate) fn request(&self, request: ApprovalRequest) -> Result<(Arc<Ticket>, bool)> {
        let bytes = json::len(&*request.arguments);
        let mut slots = self.slots.lock();
        if let Some(ticket) = Self::open_in(&slots, &request.call_key) {
            return Ok((ticket, false));
        }
        let same_token =
            |slot: &Slot| slot.ticket.request.context.token.name == request.context.token.name;
        let is_full = |slots: &[Slot]| {
            let held: Vec<_> = slots
                .iter()
                .filter(|slot| same_token(slot))
                .map(|slot| slot.ticket.bytes)
                .collect();
            held.len() >= self.settings.max_pending.get() as usize
                || (!held.is_empty() && held.iter().sum::<usize>() + bytes > MAX_PENDING_BYTES)
        };
        while is_full(&slots) {
            // Closed tickets only serve to explain a late `resume_call`, so they make room.
            let Some(oldest_closed) = slots.iter().position(|slot| same_token(slot) && !slot.open)
            else {
                return Err(ErrorCode::RateLimited
                    .with("Too many of this token's calls are waiting for approval. Wait until the operator has decided them.")
                    .retry_after(Duration::from_secs(30)));
            };
            slots.remove(oldest_closed);
        }
        let requested = Time::now();
        let id = random_id("apr");
        let ticket = Arc::new(Ticket {
            url: format!("{}/#approval={id}", self.public_url),
            id,
            request,
            requested,
            expires: requested.plus(Duration::from_secs(self.settings.expire_secs.get().into())),
            bytes,
            decision: watch::Sender::new(Decision::Pending),
        });
        slots.push(Slot {
            ticket: Arc::clone(&ticket),
            open: true,
        });
        Ok((ticket, true))
    }

    fn open_in(slots: &[Slot], call_key: &Hash) -> Option<Arc<Ticket>> {
        let slot = slots
            .iter()
            .find(|slot| slot.open && slot.ticket.request.call_key == *call_key)?;
        Some(Arc::clone(&slot.ticket))
    }

    pub(crate) fn open_for(&self, call_key: &Hash) -> Option<Arc<Ticket>> {
        Self::open_in(&self.slots.lock(), call_key)
    }

    pub(crate) fn approved_renewal_of(&self, call_key: &Hash) -> Option<Arc<Ticket>> {
        let slots = self.slots.lock();
        let slot = slots.iter().find(|slot| {
            slot.open
                && slot.ticket.decision() == Decision::Approved
                && slot.ticket.request.renewed_keys.contains(call_key)
        })?;
        Some(Arc::clone(&slot.ticket))
    }

    /// From now on the same call asks anew.
    pub(crate) fn close(&self, ticket: &Ticket) {
        self.slots
            .lock()
            .iter_mut()
            .filter(|slot| slot.ticket.id == ticket.id)
            .for_each(|slot| slot.open = false);
    }

    /// Whether the same call, sent again, would find this ticket.
    pub(crate) fn is_open(&self, id: &str) -> bool {
        let slots = self.slots.lock();
        slots.iter().any(|slot| slot.open && slot.ticket.id == id)
    }

    pub(crate) fn get(&self, id: &str) -> Option<Arc<Ticket>> {
        self.slots
            .lock()
            .iter()
            .find(|slot| slot.ticket.id == id)
            .map(|slot| Arc::clone(&slot.ticket))
    }

    /// Oldest first.
    pub(crate) fn pending(&self) -> Vec<Arc<Ticket>> {
        let slots = self.slots.lock();
        slots
            .iter()
            .map(|slot| &slot.ticket)
            .filter(|ticket| ticket.decision() == Decision::Pending)
            .cloned()
            .collect()
    }

    /// Drops tickets that expired or lost their token, and gives those that were still pending.
    pub(crate) fn sweep(&self) -> Vec<Arc<Ticket>> {
        let now = Time::now();
        let mut slots = self.slots.lock();
        let gone = slots.extract_if(.., |slot| {
            slot.ticket.expires <= now || !slot.ticket.request.context.token.is_live()
        });
        gone.map(|slot| slot.ticket)
            .filter(|ticket| ticket.decide(Decision::Lapsed))
            .collect()
    }
}
