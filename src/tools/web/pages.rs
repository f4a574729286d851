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
    /// Gives the cursor for the text from `offset` on.
    pub(super) fn cursor(&self, call: &Call, page: &Arc<Page>, offset: usize) -> String {
        let (mut all, token) = (self.0.lock(), &call.context.token);
        if let Some(kept) = all.iter().find(|kept| Arc::ptr_eq(&kept.page, page)) {
            return format!("{}_{offset}", kept.id);
        }
        let (id, mut bytes) = (random_id("page"), page.text.len());
        all.retain(|kept| {
            let is_own = Arc::ptr_eq(&kept.token, token);
            bytes += if is_own { kept.page.text.len() } else { 0 };
            kept.since.elapsed() < KEPT_FOR && !(is_own && bytes > MAX_BYTES)
        });
        all.push_front(Kept {
            id: id.clone(),
            token: Arc::clone(token),
            since: Instant::now(),
            page: Arc::clone(page),
        });
        format!("{id}_{offset}")
    }

    pub(super) fn resume(&self, call: &Call, cursor: &str) -> Result<(Arc<Page>, usize)> {
        let found = cursor.rsplit_once('_').and_then(|(id, offset)| {
            let all = self.0.lock();
            let page = &all
                .iter()
                .find(|kept| kept.id == id && Arc::ptr_eq(&kept.token, &call.context.token))?
                .page;
            Some((
                Arc::clone(page),
                offset
                    .parse()
                    .ok()
                    .filter(|offset| page.text.is_char_boundary(*offset))?,
            ))
        });
        found.ok_or_else(|| ErrorCode::NotFound.with("That answer is no longer kept, and nothing was sent. If the request is safe to repeat, send it again without cursor."))
    }
}
