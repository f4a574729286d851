//! The latest output of both streams, in the order in which it came, for someone who watches.

use parking_lot::Mutex;

const KEPT_BYTES: usize = 128 * 1024;

#[derive(Default)]
pub(in crate::tools::commands) struct Tail(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    text: String,
    /// How many bytes came before `text`.
    dropped: u64,
}

pub(crate) struct Latest {
    pub text: String,
    /// Where to go on from.
    pub end: u64,
    /// Some of what was asked for is no longer kept.
    pub has_gap: bool,
}

impl Tail {
    pub(super) fn push(&self, text: &str) {
        let mut kept = self.0.lock();
        kept.text.push_str(text);
        // It grows to twice the size first, so that the copying is not done for every read.
        if kept.text.len() > 2 * KEPT_BYTES {
            let cut = kept.text.ceil_char_boundary(kept.text.len() - KEPT_BYTES);
            kept.text.drain(..cut);
            kept.dropped += cut as u64;
        }
    }

    pub(in crate::tools::commands) fn since(&self, position: u64) -> Latest {
        let kept = self.0.lock();
        let start = usize::try_from(position.saturating_sub(kept.dropped)).unwrap_or(usize::MAX);
        Latest {
            text: kept.text[kept.text.ceil_char_boundary(start)..].to_owned(),
            end: kept.dropped + kept.text.len() as u64,
            has_gap: position < kept.dropped,
        }
    }
}
