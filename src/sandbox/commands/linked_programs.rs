//! Programs on the `PATH` whose files lie elsewhere: links, and scripts whose interpreter is a
//! private one.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::links::Resolved;
use crate::sandbox::host;

/// The system's own links stay within the system, and there are many.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];
/// The kernel reads no more of a `#!` line.
const SHEBANG_BYTES: u64 = 256;

/// Beside a `bin` folder, one of these shows that the folder above is a whole toolchain.
const TOOLCHAIN_MARKS: &[&str] = &[
    "pyvenv.cfg",
    "conda-meta",
    "include/node",
    "pkg/tool",
    "lib/rustlib",
];
/// What else a program that is installed in a `bin` folder keeps beside it.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "share", "boot"];

/// A Python environment may have a project or settings at its top, so only these parts of it are
/// shown.
const PYTHON_MARKS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
const OF_PYTHON: &[&str] = &[
    "bin",
    "conda-meta",
    "condabin",
    "envs",
    "include",
    "pyvenv.cfg",
    "ssl",
];

pub(super) struct LinkedPrograms {
    /// What they need.
    pub paths: Vec<PathBuf>,
    /// The links that lead there.
    pub links: Vec<PathBuf>,
}

/// The folder above `bin`, if that is a toolchain.
pub(super) fn toolchain_of<'a>(bin: &'a Path, home: &Path) -> Option<&'a Path> {
    let is_marked = |top: &&Path| TOOLCHAIN_MARKS.iter().any(|mark| top.join(mark).exists());
    bin.parent()
        .filter(|top| !is_shared(top, home))
        .filter(is_marked)
}

/// Such a folder holds much else, credentials too.
fn is_shared(folder: &Path, home: &Path) -> bool {
    home.starts_with(folder) || folder == home.join(".local")
}

impl LinkedPrograms {
    pub(super) fn find(path: &[PathBuf], home: &Path, workspace: &Path) -> Self {
        let ways = ways_to_programs(path, home, workspace);
        // Many links lead to the same few places, and this runs at the daemon's start.
        let programs: BTreeSet<_> = ways.iter().map(|way| &way.real).collect();
        let links: BTreeSet<_> = ways.iter().flat_map(|way| &way.links).collect();
        let link_folders: BTreeSet<_> = links.iter().filter_map(|link| link.parent()).collect();
        let mut paths = BTreeSet::new();
        for program in programs {
            if !program.starts_with("/usr") {
                paths.extend(installation_of(program, home));
            }
        }
        // A virtual environment's `python` is a link, and what makes it one lies beside that link.
        for folder in link_folders {
            if let Some(top) = toolchain_of(folder, home) {
                paths.extend(parts_of_toolchain(top));
            }
        }
        Self {
            paths: paths.into_iter().collect(),
            links: links.into_iter().cloned().collect(),
        }
    }
}

/// Where the links in the folders of `PATH` lead, and the interpreters of the scripts there.
fn ways_to_programs(path: &[PathBuf], home: &Path, workspace: &Path) -> Vec<Resolved> {
    let is_systems = |folder: &&PathBuf| SYSTEM_FOLDERS.map(Path::new).contains(&folder.as_path());
    let folders: BTreeSet<_> = path.iter().filter(|folder| !is_systems(folder)).collect();
    let mut ways = Vec::new();
    let mut interpreters = BTreeSet::new();
    for folder in folders {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let program = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                let Some(way) = way_to(&program, workspace) else {
                    continue;
                };
                ways.push(way);
            }
            // A version manager's many shims are all shell scripts.
            if folder.starts_with(home) && !folder.ends_with("shims") {
                interpreters.extend(interpreter_of(&program));
            }
        }
    }
    for interpreter in &interpreters {
        ways.extend(way_to(interpreter, workspace));
    }
    ways
}

/// `None` unless it is a program, and one that no agent can have chosen.
fn way_to(program: &Path, workspace: &Path) -> Option<Resolved> {
    if !host::is_executable(program) {
        return None;
    }
    Resolved::of(program).filter(|way| !way.passes(workspace))
}

fn present_in(top: &Path, names: &[&str]) -> Vec<PathBuf> {
    let paths = names.iter().map(|name| top.join(name));
    // A link may lead anywhere, so only the usual one counts, as from `lib64` to `lib`.
    let leads_to_lib = |link: &Path| link.read_link().is_ok_and(|to| to == Path::new("lib"));
    let is_own = |path: &PathBuf| path.exists() && (!path.is_symlink() || leads_to_lib(path));
    paths.filter(is_own).collect()
}

fn parts_of_toolchain(top: &Path) -> Vec<PathBuf> {
    if PYTHON_MARKS.iter().any(|mark| top.join(mark).exists()) {
        present_in(top, &[OF_PYTHON, BESIDE_BIN].concat())
    } else {
        vec![top.to_owned()]
    }
}

fn installation_of(program: &Path, home: &Path) -> Vec<PathBuf> {
    let folder = program.parent().unwrap_or(program);
    let packages = folder
        .ancestors()
        .filter(|above| above.ends_with("node_modules"));
    if let Some(top) = packages.last() {
        return vec![top.to_owned()];
    }
    if let Some(top) = toolchain_of(folder, home) {
        return parts_of_toolchain(top);
    }
    match folder.parent() {
        Some(top) if folder.ends_with("bin") && !is_shared(top, home) => {
            present_in(top, &[BESIDE_BIN, &["bin"]].concat())
        }
        // A folder of any other kind may be a project, with secrets of its own.
        _ => vec![program.to_owned()],
    }
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    if !script.is_file() {
        return None;
    }
    let mut start = Vec::new();
    let file = File::open(script).ok()?;
    file.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let interpreter = Path::new(line.split_whitespace().next()?);
    interpreter.is_absolute().then(|| interpreter.to_owned())
}
