//! `toolbooth undo`

use reqwest::Method;

use super::calls::Selection;
use super::{Remote, Result, output};
use crate::contract::text;
use crate::contract::undo::{Action, UndoReport, UndoRequest, UndoStep};

#[derive(clap::Args)]
pub(super) struct UndoArgs {
    /// The one call to undo
    #[arg(required_unless_present_any = ["token", "session", "since", "paths"])]
    call_id: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Only this file or folder, from the top of the workspace. Repeat it for more
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
    /// Do exactly what the dry run that gave this plan showed, or nothing
    #[arg(long, value_name = "PLAN")]
    expected_plan: Option<String>,
    /// Undo the calls that do not conflict with a later change
    #[arg(long)]
    skip_conflicts: bool,
    /// Undo even what is too large to redo, and changes whose workspace is gone or unknown
    #[arg(long)]
    force: bool,
}

pub(super) async fn undo(remote: &Remote, args: UndoArgs) -> Result {
    let request = UndoRequest {
        call_id: args.call_id,
        token: args.selection.token,
        session: args.selection.session,
        since: args.selection.since,
        paths: Some(args.paths).filter(|paths| !paths.is_empty()),
        dry_run: args.dry_run,
        expected_plan: args.expected_plan,
        skip_conflicts: args.skip_conflicts,
        force: args.force,
    };
    let daemon = remote.operator()?;
    let post = daemon
        .request(Method::POST, &["v1", "undo"])
        .header("prefer", "wait=3600");
    let spinner = output::spinner("Undoing");
    let report: UndoReport = daemon.json(post.json(&request)).await?;
    drop(spinner);
    remote.show(&report, describe)?;
    if !report.conflicts.is_empty() && !args.skip_conflicts {
        return Err(
            "later changes are in the way. Undo those first, or pass --skip-conflicts".into(),
        );
    }
    if !report.not_undoable.is_empty() {
        return Err("not all of it can be undone".into());
    }
    Ok(())
}

fn describe(report: &UndoReport) -> String {
    let not_restored = |paths: &[String]| {
        paths
            .iter()
            .map(|path| format!("  not restored: {path}"))
            .collect::<Vec<_>>()
    };
    let mut lines: Vec<_> = report
        .steps
        .iter()
        .map(|step| sentence(step, report.dry_run))
        .collect();
    for conflict in &report.conflicts {
        lines.push(format!(
            "Conflict in {}: {}",
            conflict.call_id, conflict.reason
        ));
        lines.extend(not_restored(&conflict.paths));
    }
    if !report.tied_paths.is_empty() {
        let words = report.tied_paths.iter().flat_map(|path| ["--path", path]);
        let flags = shlex::try_join(words).unwrap_or_default();
        lines.push(format!(
            "Other changes are tied to it. To take those back too, add: {flags}"
        ));
    }
    for call in &report.not_undoable {
        let arguments = call.arguments.to_string();
        let arguments = text::shortened(&arguments, 200);
        lines.push(format!(
            "Not undone: {} {arguments}. {}",
            call.tool, call.reason
        ));
        lines.extend(not_restored(&call.paths));
    }
    lines.extend(report.notes.iter().cloned());
    lines.push(closing(report));
    let lines: Vec<_> = lines.iter().map(|line| text::visible_line(line)).collect();
    lines.join("\n")
}

fn sentence(step: &UndoStep, is_dry_run: bool) -> String {
    let path = &step.path;
    let from = step.from.as_deref().unwrap_or_default();
    match step.action {
        Action::Restored if is_dry_run => format!("Would restore {path}"),
        Action::Restored => format!("Restored {path}"),
        Action::Removed if is_dry_run => format!("Would remove {path}"),
        Action::Removed => format!("Removed {path}"),
        Action::MovedBack if is_dry_run => format!("Would move {from} back to {path}"),
        Action::MovedBack => format!("Moved {from} back to {path}"),
    }
}

fn closing(report: &UndoReport) -> String {
    if report.steps.is_empty() {
        return "Nothing was changed.".to_owned();
    }
    if report.dry_run {
        let force = if report.redoable {
            ""
        } else {
            " It is too large to redo, so it needs --force."
        };
        return format!(
            "Nothing was changed. To do exactly this, run it with --expected-plan {} in place of \
             --dry-run.{force}",
            report.plan
        );
    }
    if report.redoable {
        format!("To redo: toolbooth undo {}", report.call_id)
    } else {
        "This was too large for the journal, and cannot be redone.".to_owned()
    }
}
