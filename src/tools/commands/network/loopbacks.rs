//! Which private loopback each token has, and for how long.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::contract::{Call, Result, Token};
use crate::sandbox::commands::{CommandSandbox, Loopback};

/// A loopback that no command uses is kept for at most this long, since making one takes
/// milliseconds.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// By the token's identity.
#[derive(Default)]
pub(in crate::tools::commands) struct Loopbacks(Mutex<HashMap<String, Weak<Loopback>>>);

impl Loopbacks {
    /// The loopback of the call's token. `None` if the tier has none. This blocks.
    pub(crate) fn of(
        &self,
        call: &Call,
        sandbox: &CommandSandbox,
    ) -> Result<Option<Arc<Loopback>>> {
        let token = &call.context.token;
        let mut known = self.0.lock();
        if let Some(loopback) = known.get(&token.identity()).and_then(Weak::upgrade) {
            return Ok(Some(loopback));
        }
        let Some(loopback) = sandbox.new_loopback()?.map(Arc::new) else {
            return Ok(None);
        };
        known.retain(|_, loopback| loopback.strong_count() > 0);
        known.insert(token.identity(), Arc::downgrade(&loopback));
        tokio::spawn(keep(
            Arc::clone(&loopback),
            Arc::clone(token),
            call.halt.clone(),
        ));
        Ok(Some(loopback))
    }
}

/// Holds the loopback between commands.
async fn keep(loopback: Arc<Loopback>, token: Arc<Token>, halt: CancellationToken) {
    while Arc::strong_count(&loopback) > 1 {
        tokio::select! {
            () = tokio::time::sleep(KEPT_FOR) => {}
            () = token.ended() => return,
            () = halt.cancelled() => return,
        }
    }
}
