//! What the sidebar's two searches share: where they look, and how they name what they find.

use schemars::JsonSchema;
use serde::Serialize;

use super::row::Row;
use crate::contract::{Call, PerTokenLimit, Permit, Plan, Result};
use crate::sandbox::files::Entry;
use crate::tools::Workspace;
use crate::tools::files::listing::Listing;

pub(super) struct TreeSearch {
    pub listing: Listing,
    show_hidden: bool,
    _permit: Permit,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Found {
    path: String,
    pub relative_path: String,
    #[serde(flatten)]
    pub row: Row,
}

impl TreeSearch {
    pub(super) async fn plan(
        workspace: &Workspace,
        limit: &PerTokenLimit,
        call: &Call,
        path: &str,
        show_hidden: bool,
    ) -> Result<Plan<Self>> {
        let plan = Listing::plan(workspace, call, Some(path), false, None).await?;
        let permit = limit.take(&call.context).await?;
        Ok(plan.map(|listing| Self {
            listing,
            show_hidden,
            _permit: permit,
        }))
    }

    /// A name that starts with a dot hides all below it, unless the search began there.
    pub(super) fn hides(&self, entry: &Entry<'_>) -> bool {
        let mut names = self.listing.below_start(entry.path).iter();
        !self.show_hidden && names.any(|name| name.as_encoded_bytes().starts_with(b"."))
    }

    /// `None` for what the caller could not open.
    pub(super) fn describe(&self, entry: &Entry<'_>) -> Option<Found> {
        let view = &self.listing.view;
        let relative = self.listing.below_start(entry.path);
        Some(Found {
            row: Row::of(view, entry)?,
            path: view.show_absolute(entry.path),
            relative_path: relative.to_string_lossy().into_owned(),
        })
    }
}
