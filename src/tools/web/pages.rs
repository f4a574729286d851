//! Long answers, kept for a while so that a cursor never sends a request again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::contract::{Call, ErrorCode, Result, Token, random_id, text};
use crate::tools::documents::Overview;
use crate::upstream::web::Fetched;

const KEPT_FOR: Duration = Duration::from_secs(1800);
/// For each token.
const MAX_BYTES: usize = 32 << 20;

pub(crate) struct Page {
    pub status: u16,
    pub url: String,
    pub content_type: String,
    pub text: String,
    pub note: Option<String>,
    /// The rest was never read.
    pub is_cut: bool,
    pub overview: Overview,
}

impl Page {
    pub(super) fn of(fetched: &Fetched, text: String) -> Self {
        Self {
            status: fetched.status.as_u16(),
            url: text::shortened(fetched.url.as_str(), 4096).into_owned(),
            content_type: text::shortened(&fetched.content_type, 200).into_owned(),
            text,
            note: None,
            is_cut: !fetched.is_whole,
            overview: Overview::default(),
        }
    }

    pub(super) fn add_note(&mut self, sentence: &str) {
        self.note = Some(match self.note.take() {
            Some(note) => format!("{note} {sentence}"),
            None => sentence.to_owned(),
        });
    }
}

/// What a cursor stands for.
pub(crate) struct Position {
    pub page: Arc<Page>,
    /// In bytes of the page's text.
    pub offset: usize,
}

struct Kept {
    id: String,
    token: Arc<Token>,
    since: Instant,
    page: Arc<Page>,
}

/// Newest first.
#[derive(Default)]
pub(super) struct Pages(Mutex<VecDeque<Kept>>);

impl Pages {
    /// Keeps the page, and gives the cursor for its text from `offset` on.
    pub(super) fn keep(&self, call: &Call, page: &Arc<Page>, offset: usize) -> String {
        let token = &call.context.token;
        let mut all = self.0.lock();
        if let Some(kept) = all.iter().find(|kept| Arc::ptr_eq(&kept.page, page)) {
            return format!("{}_{offset}", kept.id);
        }
        let id = random_id("page");
        let mut own_bytes = page.text.len();
        all.retain(|kept| {
            if Arc::ptr_eq(&kept.token, token) {
                own_bytes += kept.page.text.len();
                if own_bytes > MAX_BYTES {
                    return false;
                }
            }
            kept.since.elapsed() < KEPT_FOR
        });
        all.push_front(Kept {
            id: id.clone(),
            token: Arc::clone(token),
            since: Instant::now(),
            page: Arc::clone(page),
        });
        format!("{id}_{offset}")
    }

    pub(super) fn resume(&self, call: &Call, cursor: &str) -> Result<Position> {
        self.find(&call.context.token, cursor).ok_or_else(|| {
            ErrorCode::NotFound.with(
                "That answer is no longer kept, and nothing was sent. \
                 If the request is safe to repeat, send it again without cursor.",
            )
        })
    }

    fn find(&self, token: &Arc<Token>, cursor: &str) -> Option<Position> {
        let (id, offset) = cursor.rsplit_once('_')?;
        let offset = offset.parse().ok()?;
        let all = self.0.lock();
        let kept = all
            .iter()
            .find(|kept| kept.id == id && Arc::ptr_eq(&kept.token, token))?;
        if !kept.page.text.is_char_boundary(offset) {
            return None;
        }
        Some(Position {
            page: Arc::clone(&kept.page),
            offset,
        })
    }
}
