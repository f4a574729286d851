//! Adding files that a tool made to a folder that the settings name.

use std::collections::HashSet;
use std::path::Path;

use super::rewrite::file_node;
use super::{Change, Locked, Piece, PlannedStep, Workspace};
use crate::contract::{Call, Effect, ErrorCode, Result, ToolError, blocking};
use crate::sandbox::files::{Found, Kind, LastLink, View, explain};

impl Workspace {
    /// Spells a path from the top of the caller's workspace so that no working directory applies.
    pub(crate) fn path_from_top(&self, call: &Call, path: &str) -> String {
        let top = self.root.absolute(call.context.token.scope.top_folder());
        top.join(path).display().to_string()
    }

    /// The effect of [`Workspace::add_files`], once it is known that the caller may write there.
    pub(crate) async fn plan_files_in(&self, call: &Call, folder: &str) -> Result<Effect> {
        let from_top = self.path_from_top(call, folder);
        let check = move |view: View| {
            let place = view.resolve(&from_top, LastLink::Follow)?;
            if place.kind.is_some_and(|kind| kind != Kind::Directory) {
                return Err(
                    ErrorCode::Conflict.with(format!("{} is not a folder.", place.path.quoted()))
                );
            }
            view.check_change(&place.path.real().join("result"), false)?;
            Ok(Effect::Write {
                path: place.path.in_workspace(),
                recursive: true,
            })
        };
        let advice = |error: ToolError| {
            let cause = error
                .detail
                .replace(&format!("{}/", self.root.path().display()), "");
            error.code.with(format!(
                "Results cannot be saved in {folder:?}, which the setting output_dir names. {cause}"
            ))
        };
        self.with_view(call, check).await.map_err(advice)
    }

    /// One change, so one undo removes them all. A name that is taken is left as it is.
    pub(crate) async fn add_files(
        &self,
        call: &Call,
        folder: &str,
        files: Vec<(String, Vec<u8>)>,
    ) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let from_top = self.path_from_top(call, folder);
        let Locked {
            view,
            places: [folder],
            lock,
        } = self.lock(call, [&from_top], LastLink::Follow).await?;
        let max_journalled = self.journal.max_change();
        let change = blocking(move || -> Result<Change> {
            let steps = plan_additions(&view, folder.path.real(), files)?;
            Ok(Change::new(view, lock, steps, max_journalled))
        })
        .await?;
        change.commit(&self.journal, call).await?;
        Ok(())
    }
}

fn plan_additions(
    view: &View,
    folder: &Path,
    files: Vec<(String, Vec<u8>)>,
) -> Result<Vec<PlannedStep>> {
    let mut steps = PlannedStep::make_parents(view, &folder.join("result"))?;
    let mut names = HashSet::new();
    for (name, content) in files {
        let path = folder.join(&name);
        view.check_change(&path, false)?;
        let existing = view
            .root
            .kind(&path)
            .map_err(|errno| explain(&view.show(&path), errno))?;
        if existing.is_some() {
            continue;
        }
        let is_first_of_name = names.insert(name);
        if is_first_of_name {
            let step = PlannedStep::replace(&path, Found::ABSENT, file_node(&content, None));
            steps.push(step.with_contents(vec![Piece::Bytes(content)]));
        }
    }
    Ok(steps)
}
