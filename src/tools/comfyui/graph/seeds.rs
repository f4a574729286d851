//! Moving a graph's seeds from one run to the next, as the editor does.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::{Graph, Schemas, Socket};

/// Hosted models and JavaScript clients take no more than 31 bits safely.
const MAX_DRAWN: u64 = i32::MAX as u64;

/// The editor's `control_after_generate`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(super) enum Control {
    #[default]
    Fixed,
    Randomize,
    Increment,
    Decrement,
}

impl Control {
    pub(super) fn of(mode: &Value) -> Self {
        match mode.as_str() {
            Some("randomize") => Self::Randomize,
            Some("increment" | "increment-wrap") => Self::Increment,
            Some("decrement") => Self::Decrement,
            // Old files have a switch.
            _ if mode == true => Self::Randomize,
            _ => Self::Fixed,
        }
    }
}

/// The store counts runs under a hash of this JSON, so a renamed field would restart each count.
#[derive(Serialize)]
pub(crate) struct Seed {
    pub socket: Socket,
    saved: Option<u64>,
    control: Control,
    min: u64,
    max: u64,
}

/// Which run a seed is wanted for.
#[derive(Clone, Copy)]
pub(crate) struct RunNumber {
    /// How often the workflow has run before this call.
    pub earlier: u64,
    /// Within this call, from 0.
    pub variation: u64,
}

impl Seed {
    /// Whether the seed goes on from where the last call left it.
    pub(crate) fn counts(&self) -> bool {
        matches!(self.control, Control::Increment | Control::Decrement)
    }

    /// A fixed seed counts up within one call, so that its variations differ.
    pub(crate) fn value(&self, run: RunNumber, random: u64) -> Option<u64> {
        let steps = run.earlier.saturating_add(run.variation);
        Some(match self.control {
            Control::Fixed => self.saved?.wrapping_add(run.variation),
            Control::Increment => self.saved?.saturating_add(steps).min(self.max),
            Control::Decrement => self.saved?.saturating_sub(steps).max(self.min),
            Control::Randomize => {
                let span = (self.max - self.min).min(MAX_DRAWN);
                self.min + random % (span + 1)
            }
        })
    }
}

impl Graph {
    pub(crate) fn seeds(&self, sockets: &BTreeSet<Socket>, schemas: &Schemas) -> Vec<Seed> {
        let seed = |socket: &Socket| {
            let input = self.input(socket)?;
            let declared = self.declared_at(socket, schemas)?;
            let min = declared.options["min"].as_u64().unwrap_or(0);
            let max = declared.options["max"].as_u64().unwrap_or(u64::MAX);
            Some(Seed {
                socket: socket.clone(),
                saved: input.value.as_u64(),
                control: input.control,
                min,
                max: max.max(min),
            })
        };
        sockets.iter().filter_map(seed).collect()
    }
}
