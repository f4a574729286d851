//! Finding the path that was meant, when the one that was asked for only looks like it.

use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::{LastLink, Place, View, explain};
use crate::contract::{ErrorCode, Result, ToolError, look_alikes};

const MAX_NAMED: usize = 5;

fn as_it_looks(name: &str) -> String {
    look_alikes::plain(name).trim().to_owned()
}

fn in_any_case(name: &str) -> String {
    as_it_looks(name).to_lowercase()
}

impl View {
    /// For reading. If nothing has that path, the only one that looks the same will do.
    pub(crate) fn resolve_existing(&self, asked: &str) -> Result<Place> {
        let place = self.resolve(asked, LastLink::Follow)?;
        if place.kind.is_some() {
            return Ok(place);
        }
        match &self.similar(place.path.real(), as_it_looks)[..] {
            [only] => self.follow(only)?.existing(),
            _ => Err(self.not_found(place.path.real())),
        }
    }

    /// For a change, which is never made to another path than the one given.
    pub(crate) fn check_exists(&self, place: Place) -> Result<Place> {
        match place.kind {
            Some(_) => Ok(place),
            None => Err(self.not_found(place.path.real())),
        }
    }

    /// The error names what looks like the path, or differs only in case.
    pub(crate) fn not_found(&self, missing: &Path) -> ToolError {
        let similar = self.similar(missing, in_any_case);
        if similar.is_empty() {
            return explain(&self.show(missing), Errno::NOENT);
        }
        ErrorCode::NotFound.with(format!(
            "{} does not exist, but {} does. \
             Use that exact path; \\u and four digits is one character.",
            look_alikes::spelled_out(&self.show(missing)),
            self.spelled_out(&similar)
        ))
    }

    /// For a path that is about to be made: a warning if it, or its new folder, looks like another.
    pub(crate) fn look_alike_warning(&self, first_new: &Path) -> Option<String> {
        // Looking costs a listing of the folder, so the commonest names are spared it.
        let name = first_new.file_name()?.to_str()?;
        if name.is_ascii() && !name.contains([' ', '\'']) {
            return None;
        }
        let similar = self.similar(first_new, as_it_looks);
        if similar.is_empty() {
            return None;
        }
        Some(format!(
            "{} is new, and looks the same as {}, which exists.",
            look_alikes::spelled_out(&self.show(first_new)),
            self.spelled_out(&similar)
        ))
    }

    fn spelled_out(&self, paths: &[PathBuf]) -> String {
        let each = paths
            .iter()
            .map(|path| look_alikes::spelled_out(&self.show(path)));
        each.collect::<Vec<_>>().join(" or ")
    }

    /// The paths whose names have the same `key`. None is denied, or leads to what is.
    fn similar(&self, missing: &Path, key: fn(&str) -> String) -> Vec<PathBuf> {
        let mut found = vec![self.base().to_owned()];
        let is_reachable = |path: &PathBuf| self.follow(path).is_ok_and(|it| it.kind.is_some());
        let mut names = missing
            .strip_prefix(self.base())
            .into_iter()
            .flatten()
            .peekable();
        while let Some(name) = names.next() {
            let wanted = key(&name.to_string_lossy());
            let is_last = names.peek().is_none();
            let in_folder = |folder: &PathBuf| {
                let exact = folder.join(name);
                if !is_last && is_reachable(&exact) {
                    return vec![exact];
                }
                let Ok(place) = self.follow(folder) else {
                    return Vec::new();
                };
                let listed = self.root.names_in(place.path.real()).unwrap_or_default();
                listed
                    .into_iter()
                    .filter(|name| key(&name.to_string_lossy()) == wanted)
                    .map(|name| folder.join(name))
                    .filter(is_reachable)
                    .collect()
            };
            found = found.iter().flat_map(in_folder).take(MAX_NAMED).collect();
        }
        found.sort();
        found
    }
}
