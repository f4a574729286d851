//! Adding files that a tool made to a folder that the settings name.

use super::rewrite::file_node;
use super::{Change, PlannedStep, Workspace};
use crate::contract::{Call, Effect, ErrorCode, Node, Result, blocking};
use crate::sandbox::files::{Found, Kind, LastLink, explain};

impl Workspace {
    /// Spells a path from the top of the caller's workspace so that no working directory applies.
    pub(crate) fn path_from_top(&self, call: &Call, path: &str) -> String {
        self.root
            .absolute(
                call.context
                    .token
                    .scope
                    .root
                    .as_deref()
                    .unwrap_or_default()
                    .as_ref(),
            )
            .join(path)
            .display()
            .to_string()
    }

    /// The effect of [`Workspace::add_files`], once it is known that the caller may have it.
    pub(crate) async fn plan_files_in(&self, call: &Call, folder: &str) -> Result<Effect> {
        let (from_top, named) = (self.path_from_top(call, folder), folder.to_owned());
        let check = move |view: crate::sandbox::files::View| {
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
        let advice = |error: crate::contract::ToolError| {
            let cause = error
                .detail
                .replace(&format!("{}/", self.root.path().display()), "");
            error.code.with(format!(
                "Results cannot be saved in {named:?}, which the setting output_dir names. {cause}"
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
        let (view, [folder], lock) = self
            .lock(call, [&self.path_from_top(call, folder)], LastLink::Follow)
            .await?;
        let max_journalled = self.journal.max_change();
        let plan = move || -> Result<Change> {
            let (mut steps, mut names) = (
                PlannedStep::make_parents(&view, &folder.path.real().join("result"))?,
                std::collections::HashSet::new(),
            );
            for (name, content) in files {
                let path = folder.path.real().join(&name);
                view.check_change(&path, false)?;
                if view
                    .root
                    .kind(&path)
                    .map_err(|errno| explain(&view.show(&path), errno))?
                    .is_none()
                    && names.insert(name)
                {
                    let step = PlannedStep::replace(
                        &path,
                        Found {
                            node: Node::Absent,
                            stamp: None,
                        },
                        file_node(&content, None),
                    );
                    steps.push(PlannedStep {
                        content: Some(content),
                        ..step
                    });
                }
            }
            Ok(Change::new(view, lock, steps, max_journalled))
        };
        self.apply(call, blocking(plan).await?).await
    }
}
