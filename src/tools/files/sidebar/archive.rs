//! `read_file` for a download of folders. The call decides and is recorded, and the route then
//! sends a zip of the paths that the call names.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rustix::io::Errno;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipWriter};

use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolError, ToolSpec, WorkspacePath};
use crate::sandbox::files::{Entry, Findings, Kind, LastLink, Root, Stamp, View, Walk, explain};
use crate::tools::Workspace;
use crate::tools::files::reading_tool;

const MAX_ENTRIES: usize = 200_000;
/// A larger file needs zip64. It is below 4 GiB, since deflate can add to a size.
const MAX_PLAIN_ZIP_BYTES: u64 = 3 << 30;

pub(in crate::tools::files) struct ChooseArchive(pub Workspace);

#[derive(Serialize, Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Paths {
    paths: Vec<String>,
}

impl Tool for ChooseArchive {
    type Input = Paths;
    type Output = Paths;
    type Prepared = Paths;

    fn spec(&self) -> ToolSpec {
        reading_tool("read_file", "Download files and folders as a zip.")
    }

    async fn plan(&self, call: &Call, input: Paths) -> Result<Plan<Paths>> {
        if input.paths.is_empty() {
            return Err(ErrorCode::InvalidArguments.with("paths must name a file or a folder."));
        }
        if input.paths.len() > MAX_ENTRIES {
            return Err(too_many_entries());
        }
        let plan = move |view: View| {
            let mut plan = Plan::new(());
            let mut paths = Vec::new();
            for top in outermost(&view, &input.paths)? {
                plan = plan.reads_below(&top);
                paths.push(view.show_absolute(top.real()));
            }
            Ok(plan.map(|()| Paths { paths }))
        };
        self.0.with_view(call, plan).await
    }

    async fn run(&self, _: &Call, chosen: Paths) -> Result<Paths> {
        Ok(chosen)
    }
}

/// A file may have been chosen together with its folder, and no tree is to be walked twice.
fn outermost(view: &View, chosen: &[String]) -> Result<Vec<WorkspacePath>> {
    let mut paths = Vec::new();
    for asked in chosen {
        paths.push(view.resolve_existing(asked)?.path);
    }
    paths.sort_by(|one, other| one.real().cmp(other.real()));
    paths.dedup_by(|later, earlier| later.real().starts_with(earlier.real()));
    Ok(paths)
}

fn too_many_entries() -> ToolError {
    ErrorCode::TooLarge.with(format!(
        "A zip may hold {MAX_ENTRIES} entries. Download the folders in parts."
    ))
}

/// What goes into a zip. All of this blocks.
pub(crate) struct Archive {
    root: Arc<Root>,
    members: Vec<Member>,
}

struct Member {
    /// From the workspace root.
    name: PathBuf,
    /// The file that has its contents. `None` for a folder.
    source: Option<PathBuf>,
}

impl Archive {
    /// Denied files are left out, and so are links to anything but a file that the caller may read.
    pub(crate) fn gather(
        view: &View,
        paths: &[String],
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let mut members = Vec::new();
        let mut tops = Vec::new();
        for path in paths {
            let place = view.resolve(path, LastLink::Follow)?.existing()?;
            let top = place.path.real().to_owned();
            if place.kind == Some(Kind::Directory) {
                members.push(Member {
                    name: top.clone(),
                    source: None,
                });
            }
            let room = MAX_ENTRIES.saturating_sub(members.len());
            members.extend(members_from(view, &top, room, cancel)?);
            tops.push(top);
        }
        let shared_depth = folder_above(&tops).components().count();
        for member in &mut members {
            member.name = member.name.components().skip(shared_depth).collect();
        }
        members.retain(|member| member.name.file_name().is_some());
        Ok(Self {
            root: Arc::clone(&view.root),
            members,
        })
    }

    /// If this fails, what was written is not to be used.
    pub(crate) fn write_to(&self, sink: impl Write) -> io::Result<()> {
        let mut zip = ZipWriter::new_stream(sink);
        let now = local_time(Timestamp::now().as_second()).unwrap_or_default();
        for member in &self.members {
            let name = member.name.to_string_lossy();
            let Some(source) = &member.source else {
                // In a stream, `add_directory` announces a data descriptor and writes none, which
                // unzip refuses.
                let options = SimpleFileOptions::default()
                    .unix_permissions(0o755)
                    .last_modified_time(now);
                zip.start_file(format!("{name}/"), options)?;
                continue;
            };
            let open = match self.root.open_file(source) {
                // The file was deleted since the walk.
                Err(Errno::NOENT) => continue,
                opened => opened?,
            };
            zip.start_file(name, options_for(&open.stamp))?;
            io::copy(&mut (&open.file).take(open.stamp.size()), &mut zip)?;
        }
        zip.finish()?.flush()
    }
}

fn members_from(
    view: &View,
    top: &Path,
    room: usize,
    cancel: &CancellationToken,
) -> Result<Vec<Member>> {
    let visit = |entry: &Entry<'_>, findings: &mut Findings<Member>| {
        let source = match entry.kind {
            Kind::Directory => None,
            Kind::RegularFile => Some(entry.path.to_owned()),
            _ => match view.follow(entry.path) {
                Ok(place) if place.kind == Some(Kind::RegularFile) => {
                    Some(place.path.real().to_owned())
                }
                _ => return,
            },
        };
        let name = entry.path.to_owned();
        findings.push(0, Member { name, source }, 0);
    };
    let walk = Walk {
        visit_denied: false,
        max_items: room,
        ..Walk::everything(&view.root, top, cancel)
    };
    let walked = walk
        .run(|| visit)
        .map_err(|errno| explain(&view.show(top), errno))?;
    if cancel.is_cancelled() {
        return Err(ErrorCode::Cancelled.with("The download was stopped before it began."));
    }
    if let Some((unreadable, _)) = walked.skipped.first() {
        return Err(explain(&view.show(unreadable), Errno::ACCESS));
    }
    if walked.next.is_some() {
        return Err(too_many_entries());
    }
    Ok(walked.items)
}

/// The deepest folder that holds all of `tops`, so that no two members get one name.
fn folder_above(tops: &[PathBuf]) -> &Path {
    let holds_all = |folder: &&Path| {
        tops.iter()
            .all(|top| top != folder && top.starts_with(folder))
    };
    let first = tops.first().map_or(Path::new(""), PathBuf::as_path);
    first.ancestors().find(holds_all).unwrap_or(Path::new(""))
}

fn options_for(stamp: &Stamp) -> SimpleFileOptions {
    SimpleFileOptions::default()
        .unix_permissions(stamp.attributes().mode)
        .last_modified_time(local_time(stamp.inode().modified.secs).unwrap_or_default())
        .large_file(stamp.size() > MAX_PLAIN_ZIP_BYTES)
}

/// `None` for a time that a zip cannot hold.
fn local_time(unix_secs: i64) -> Option<DateTime> {
    let time = TimeZone::system().to_datetime(Timestamp::from_second(unix_secs).ok()?);
    let zip_time = DateTime::from_date_and_time(
        time.year().cast_unsigned(),
        time.month().cast_unsigned(),
        time.day().cast_unsigned(),
        time.hour().cast_unsigned(),
        time.minute().cast_unsigned(),
        time.second().cast_unsigned(),
    );
    zip_time.ok()
}
