//! `toolbooth diff`

use std::io::{IsTerminal, Write};
use std::time::Duration;

use reqwest::Method;

use super::calls::Selection;
use super::{Remote, Result, output};
use crate::contract::review::{ChangedFile, Review, ReviewQuery, ReviewedCall, Summary};
use crate::contract::{Time, text};
use crate::server::routes::calls::{CallList, CallQuery};
use crate::upstream::daemon::DaemonClient;

const DEFAULT_SPAN: Duration = Duration::from_secs(24 * 3600);
const PATHS_OF_CALL: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Without --token, --session or --since, it shows the last 24 hours.")]
pub(super) struct DiffArgs {
    #[command(flatten)]
    selection: Selection,
    /// Only this file or folder, from the top of the workspace
    #[arg(long)]
    path: Option<String>,
    /// One line for each file, with no diff
    #[arg(long)]
    stat: bool,
}

pub(super) async fn diff(remote: &Remote, args: DiffArgs) -> Result {
    let mut query = ReviewQuery {
        token: args.selection.token,
        session: args.selection.session,
        since: args.selection.since,
        path: args.path,
        limit: Some(1000),
        cursor: None,
    };
    if query.token.is_none() && query.session.is_none() {
        query.since.get_or_insert(Time::now().minus(DEFAULT_SPAN));
    }
    let daemon = remote.operator()?;
    let mut has_files = false;
    loop {
        let request = daemon.request(Method::GET, &["v1", "changes"]);
        let page: Review = daemon.json(request.query(&query)).await?;
        has_files |= !page.files.is_empty();
        if page.summary.is_some() && !has_files {
            check_names(&daemon, &query).await?;
        }
        if remote.json {
            remote.show(&page, |_| String::new())?;
        } else {
            print_page(&page, query.path.as_deref(), args.stat)?;
        }
        query.cursor = page.next;
        if query.cursor.is_none() {
            break;
        }
    }
    if has_files && !remote.json {
        let undo = text::visible_line(&undo_command(&query)?);
        output::line(&format!("\nTo preview taking it back: {undo} --dry-run"))?;
    }
    Ok(())
}

/// A mistyped token or conversation must not look like one that changed nothing.
async fn check_names(daemon: &DaemonClient, query: &ReviewQuery) -> Result {
    if query.token.is_none() && query.session.is_none() {
        return Ok(());
    }
    let any_call = CallQuery {
        token: query.token.clone(),
        session: query.session.clone(),
        limit: Some(1),
        ..CallQuery::default()
    };
    let request = daemon.request(Method::GET, &["v1", "calls"]);
    let found: CallList = daemon.json(request.query(&any_call)).await?;
    if found.calls.is_empty() {
        return Err(
            "the log has no call of that token or conversation. \"toolbooth calls\" lists them"
                .into(),
        );
    }
    Ok(())
}

fn undo_command(query: &ReviewQuery) -> Result<String> {
    let since = query.since.map(|time| time.to_string());
    let mut words = vec!["toolbooth", "undo"];
    for (flag, value) in [
        ("--token", &query.token),
        ("--session", &query.session),
        ("--since", &since),
        ("--path", &query.path),
    ] {
        if let Some(value) = value {
            words.extend([flag, value]);
        }
    }
    Ok(shlex::try_join(words)?)
}

fn print_page(page: &Review, path: Option<&str>, is_stat: bool) -> Result {
    if let Some(summary) = &page.summary {
        print_lines(&describe_summary(summary, path))?;
        if is_stat && !page.files.is_empty() {
            output::line("")?;
        }
        for file in &summary.git_config {
            print_file(file, &page.calls, is_stat)?;
        }
    }
    for file in &page.files {
        print_file(file, &page.calls, is_stat)?;
    }
    Ok(())
}

fn print_lines(lines: &[String]) -> Result {
    for line in lines {
        output::line(&text::visible_line(line))?;
    }
    Ok(())
}

fn describe_counts(summary: &Summary, path: Option<&str>) -> String {
    let counts = [
        (summary.created, "created"),
        (summary.modified, "modified"),
        (summary.deleted, "deleted"),
        (summary.moved, "moved"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts
        .map(|(count, word)| format!("{count} {word}"))
        .collect();
    let place = path
        .map(|path| format!(" at or below {path}"))
        .unwrap_or_default();
    if counts.is_empty() {
        format!("No file{place} is changed.")
    } else {
        format!("Files{place}: {}.", counts.join(", "))
    }
}

fn describe_summary(summary: &Summary, path: Option<&str>) -> Vec<String> {
    let mut lines = vec![describe_counts(summary, path)];
    for call in &summary.not_undoable {
        let arguments = call.arguments.to_string();
        let arguments = text::shortened(&arguments, 200);
        lines.push(format!(
            "! Cannot be undone: {} {arguments}. {}",
            call.tool, call.reason
        ));
        for path in call.paths.iter().take(PATHS_OF_CALL) {
            lines.push(format!("    {path}"));
        }
        if call.paths.len() > PATHS_OF_CALL {
            lines.push("    and more".to_owned());
        }
    }
    let hosts = |reached| {
        let hosts = summary.hosts.iter().filter(|host| host.reached == reached);
        hosts.map(|host| host.host.clone()).collect()
    };
    let git_config = summary.git_config.iter().map(|file| file.path.clone());
    let lists: [(&str, Vec<String>); 6] = [
        (
            "! Skipped folders that were touched",
            summary.skipped_folders.clone(),
        ),
        ("! Git's config was changed", git_config.collect()),
        ("! Still being written", summary.being_written.clone()),
        ("! Hosts reached", hosts(true)),
        ("  Hosts blocked", hosts(false)),
        ("  Git refs moved", summary.git_refs.clone()),
    ];
    for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("{title}: {}", items.join(", ")));
    }
    if summary.truncated {
        lines.push("! These lists are cut short. Choose fewer changes to see the rest.".to_owned());
    }
    lines
}

fn heading(file: &ChangedFile) -> String {
    let slash = if file.is_folder { "/" } else { "" };
    let mut heading = format!("{:8}  {}{slash}", file.change.to_string(), file.path);
    if let Some(from) = &file.from {
        heading += &format!(", from {from}{slash}");
    }
    if file.diff.is_some() {
        heading += &format!("  +{} -{}", file.added, file.removed);
    }
    heading
}

fn print_file(file: &ChangedFile, calls: &[ReviewedCall], is_stat: bool) -> Result {
    if is_stat {
        return print_lines(&[heading(file)]);
    }
    let mut lines = vec![String::new(), heading(file)];
    if file.call_count > file.calls.len() {
        lines.push(format!(
            "  by {} earlier calls",
            file.call_count - file.calls.len()
        ));
    }
    for id in &file.calls {
        let call = calls.iter().find(|call| call.call_id == *id);
        let what = call.map(|call| call.command.as_ref().unwrap_or(&call.tool));
        lines.push(format!("  by {id}  {}", what.map_or("", String::as_str)));
    }
    lines.extend(file.notes.iter().map(|note| format!("  ! {note}")));
    print_lines(&lines)?;
    let mut stdout = std::io::stdout();
    let diff = output::coloured_diff(
        file.diff.as_deref().unwrap_or_default(),
        stdout.is_terminal(),
    );
    Ok(stdout.write_all(diff.as_bytes())?)
}
