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
    /// Auto mode would cover the call, if the journal had room.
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

    /// Moves to `next` only from a state that `from` accepts, so that of two racing callers one
    /// wins.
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

/// The ticket that a request was given.
pub(crate) struct Filed {
    pub ticket: Arc<Ticket>,
    /// False if the request joined an identical one.
    pub is_new: bool,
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

    /// Files a request, or joins the identical one.
    pub(crate) fn request(&self, request: ApprovalRequest) -> Result<Filed> {
        let bytes = json::len(&*request.arguments);
        let mut slots = self.slots.lock();
        if let Some(ticket) = Self::open_in(&slots, &request.call_key) {
            return Ok(Filed {
                ticket,
                is_new: false,
            });
        }
        self.make_room(&mut slots, request.context.token_name(), bytes)?;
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
        Ok(Filed {
            ticket,
            is_new: true,
        })
    }

    /// Makes room for one more ticket of `token`, whose arguments take `bytes`.
    fn make_room(&self, slots: &mut Vec<Slot>, token: &str, bytes: usize) -> Result<()> {
        let is_tokens = |slot: &Slot| slot.ticket.request.context.token_name() == token;
        let is_full = |slots: &[Slot]| {
            let held = slots.iter().filter(|slot| is_tokens(slot));
            let sizes: Vec<_> = held.map(|slot| slot.ticket.bytes).collect();
            let is_too_many = sizes.len() >= self.settings.max_pending.get() as usize;
            let is_too_large = sizes.iter().sum::<usize>() + bytes > MAX_PENDING_BYTES;
            is_too_many || (is_too_large && !sizes.is_empty())
        };
        while is_full(slots) {
            // Closed tickets only serve to explain a late `resume_call`, so they make room.
            let oldest_closed = slots.iter().position(|slot| is_tokens(slot) && !slot.open);
            let Some(index) = oldest_closed else {
                let refusal = ErrorCode::RateLimited.with(
                    "Too many of this token's calls are waiting for approval. \
                     Wait until the operator has decided them.",
                );
                return Err(refusal.retry_after(Duration::from_secs(30)));
            };
            slots.remove(index);
        }
        Ok(())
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
        for slot in self.slots.lock().iter_mut() {
            if slot.ticket.id == ticket.id {
                slot.open = false;
            }
        }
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
        let mut lapsed = Vec::new();
        for Slot { ticket, .. } in gone {
            let was_pending = ticket.decide(Decision::Lapsed);
            if was_pending {
                lapsed.push(ticket);
            }
        }
        lapsed
    }
}
