//! `read_file` for the skills that Open WebUI offers to its model: folders with a `SKILL.md`.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::front_matter::FrontMatter;
use crate::contract::{
    Call, ErrorCode, Plan, Result, Tool, ToolSpec, WorkspacePath, blocking, text,
};
use crate::sandbox::files::{Entry, Findings, Kind, View, Walk, explain};
use crate::tools::Workspace;
use crate::tools::files::reading_tool;
use crate::tools::text::TextFile;
use crate::tools::workspace::read_whole;

/// From the top of the caller's workspace. Of two skills with one name, the first counts.
pub(crate) const SKILL_FOLDERS: [&str; 4] = [
    ".agents/skills",
    ".cptr/skills",
    ".claude/skills",
    ".codex/skills",
];
const SKILL_FILE: &str = "SKILL.md";
const MAX_SKILLS_IN_FOLDER: usize = 1000;
/// A name cannot be shortened, since the skill is asked for by it.
const MAX_NAME_BYTES: usize = 256;
const MAX_DESCRIPTION_BYTES: usize = 1024;
const MAX_RESOURCES: usize = 200;

pub(in crate::tools::files) struct Skills(pub Workspace);

#[derive(Deserialize, JsonSchema)]
pub(in crate::tools::files) struct Input {
    /// Without it, all skills are listed.
    name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(in crate::tools::files) enum Output {
    All(Vec<Summary>),
    One {
        #[serde(flatten)]
        summary: Summary,
        content: String,
        /// The other files of its folder.
        resources: Vec<String>,
    },
}

#[derive(Serialize, JsonSchema)]
pub(in crate::tools::files) struct Summary {
    id: String,
    name: String,
    description: String,
    location: String,
    scope: &'static str,
}

struct Skill {
    summary: Summary,
    folder: PathBuf,
    body: String,
}

impl Tool for Skills {
    type Input = Input;
    type Output = Output;
    type Prepared = (View, Vec<WorkspacePath>, Input);

    fn spec(&self) -> ToolSpec {
        reading_tool("read_file", "List the skills, or read one.")
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>> {
        let plan = move |view: View| {
            let existing = |name: &&str| view.follow(&view.base().join(name)).ok()?.folder().ok();
            let folders: Vec<_> = SKILL_FOLDERS.iter().filter_map(existing).collect();
            let plan = folders.iter().fold(Plan::new(()), Plan::reads_below);
            Ok(plan.map(|()| (view, folders, input)))
        };
        self.0.with_view(call, plan).await
    }

    async fn run(&self, call: &Call, (view, folders, input): Self::Prepared) -> Result<Output> {
        let call = call.clone();
        blocking(move || {
            let mut skills = folders
                .iter()
                .flat_map(|folder| skill_folders_in(&view, folder.real()))
                .take_while(|_| !call.is_cancelled())
                .filter_map(|folder| read_skill(&view, &folder));
            let Some(name) = input.name else {
                return Ok(Output::All(summaries(skills)));
            };
            let Some(skill) = skills.find(|skill| skill.summary.name == name) else {
                return Err(ErrorCode::NotFound.with(format!(
                    "There is no skill {}. /skills lists them.",
                    text::quoted(&name)
                )));
            };
            Ok(Output::One {
                resources: resources(&view, &call, &skill.folder)?,
                summary: skill.summary,
                content: skill.body,
            })
        })
        .await
    }
}

fn summaries(skills: impl Iterator<Item = Skill>) -> Vec<Summary> {
    let mut summaries = Vec::<Summary>::new();
    for Skill { summary, .. } in skills {
        if summaries.iter().all(|earlier| earlier.name != summary.name) {
            summaries.push(summary);
        }
    }
    summaries
}

fn skill_folders_in(view: &View, folder: &Path) -> impl Iterator<Item = PathBuf> {
    let mut names = view.root.names_in(folder).unwrap_or_default();
    names.sort();
    names.truncate(MAX_SKILLS_IN_FOLDER);
    names.into_iter().map(|name| folder.join(name))
}

/// `None` for a skill that cannot be read, has no description, or has too long a name.
fn read_skill(view: &View, folder: &Path) -> Option<Skill> {
    let file = view.follow(&folder.join(SKILL_FILE)).ok()?.path;
    let open = view.root.open_file(file.real()).ok()?;
    let bytes = read_whole(&view.root, &open, &file).ok()?;
    let source = TextFile::decode(&bytes, None, &file).ok()?.text;
    let matter = FrontMatter::of(&source)?;
    let description = matter.text("description")?;
    let name = match matter.text("name") {
        Some(name) => name,
        None => folder.file_name()?.to_string_lossy().into_owned(),
    };
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    Some(Skill {
        summary: Summary {
            id: format!("terminal:{}", text::percent_encoded(&name)),
            name,
            description: text::shortened(&description, MAX_DESCRIPTION_BYTES).into_owned(),
            location: view.show_absolute(file.real()),
            scope: "global",
        },
        folder: file.real().parent()?.to_owned(),
        body: matter.body.to_owned(),
    })
}

fn resources(view: &View, call: &Call, folder: &Path) -> Result<Vec<String>> {
    let visit = |entry: &Entry<'_>, findings: &mut Findings<String>| {
        let name = WorkspacePath::show(entry.path, folder);
        if entry.kind == Kind::RegularFile && name != SKILL_FILE && !name.starts_with('.') {
            findings.push(0, name, 0);
        }
    };
    let walk = Walk {
        visit_denied: false,
        max_items: MAX_RESOURCES,
        ..Walk::everything(&view.root, folder, &call.cancel)
    };
    let walked = walk
        .run(|| visit)
        .map_err(|errno| explain(&view.show(folder), errno))?;
    Ok(walked.items)
}
