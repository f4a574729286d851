//! Programs on the `PATH` whose files lie elsewhere: links, and scripts whose interpreter is a private one.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::links::Resolved;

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

/// A Python environment may have a project or settings at its top, so only these parts of it are shown.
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

#[derive(Default)]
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
        let mut found = Self::default();
        let is_systems = |folder: &&PathBuf| {
            SYSTEM_FOLDERS
                .iter()
                .any(|system| *folder == Path::new(system))
        };
        for folder in path.iter().filter(|folder| !is_systems(folder)) {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let program = entry.path();
                let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                if is_link && !found.add(&program, home, workspace) {
                    continue;
                }
                if let Some(interpreter) = folder
                    .starts_with(home)
                    .then(|| interpreter_of(&program))
                    .flatten()
                {
                    found.add(&interpreter, home, workspace);
                }
            }
        }
        found.paths.sort();
        found.paths.dedup();
        found
    }

    /// Says whether it is a program, and one that no agent can have chosen.
    fn add(&mut self, program: &Path, home: &Path, workspace: &Path) -> bool {
        let is_executable = program
            .metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let resolved = Resolved::of(program).filter(|way| is_executable && !way.passes(workspace));
        let Some(Resolved { real, links }) = resolved else {
            return false;
        };
        // A virtual environment's `python` is a link, and what makes it one lies beside that link.
        let folders = links.iter().filter_map(|link| link.parent());
        let toolchains = folders.filter_map(|folder| toolchain_of(folder, home));
        self.paths.extend(toolchains.flat_map(parts_of_toolchain));
        self.paths.extend(installation_of(&real, home));
        self.links.extend(links);
        true
    }
}

fn present_in(top: &Path, names: &[&str]) -> Vec<PathBuf> {
    let paths = names.iter().map(|name| top.join(name));
    // A link may lead anywhere, but for the usual one.
    let is_own = |path: &PathBuf| {
        path.exists()
            && (!path.is_symlink()
                || path
                    .read_link()
                    .is_ok_and(|target| target == Path::new("lib")))
    };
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
    File::open(script)
        .ok()?
        .take(SHEBANG_BYTES)
        .read_to_end(&mut start)
        .ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let interpreter = Path::new(line.split_whitespace().next()?);
    interpreter.is_absolute().then(|| interpreter.to_owned())
}
