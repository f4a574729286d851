//! Who made a change.

use serde::{Deserialize, Serialize};

use crate::contract::{Call, CallId};

/// The call that a change belongs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Author {
    pub call_id: CallId,
    pub token: String,
    pub session: Option<String>,
    /// Only auto mode let the call through, so its changes evict nothing recent.
    #[serde(default)]
    pub is_by_auto_mode: bool,
}

impl Author {
    pub(crate) fn of(call: &Call) -> Self {
        Self {
            call_id: call.id,
            token: call.context.token_name().to_owned(),
            session: call.context.session().map(str::to_owned),
            is_by_auto_mode: call.is_by_auto_mode,
        }
    }
}
