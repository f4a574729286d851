//! The shell that runs command lines.

use std::path::{Path, PathBuf};

use crate::config::SettingsError;
use crate::sandbox::host;

/// How far a shell reads a line as bash does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Bash,
    Posix,
    Other,
}

#[derive(Debug)]
pub(crate) struct Shell {
    /// As `commands.shell` has it.
    program: String,
    /// For `$SHELL`.
    pub(super) path: PathBuf,
    pub dialect: Dialect,
}

impl Shell {
    pub(super) fn find(setting: &str, folders: &[PathBuf]) -> Result<Self, SettingsError> {
        if let Some(path) = host::find_in(folders, setting) {
            let shell = Self::named(setting);
            return Ok(Self { path, ..shell });
        }
        // These two are looked for in their usual place too, whatever `PATH` has.
        let usual = |name| Some(Self::named(host::find_in(["/bin"], name)?.to_str()?));
        let found = match setting {
            "bash" => usual("bash").or_else(|| usual("sh")),
            "sh" => usual("sh"),
            _ => None,
        };
        found.ok_or_else(|| {
            SettingsError(format!(
                "commands.shell: {setting:?} is not a program on the PATH, or the full path of one"
            ))
        })
    }

    pub(crate) fn named(program: &str) -> Self {
        let path = Path::new(program);
        let dialect = match path.file_name().and_then(|name| name.to_str()) {
            Some("bash") => Dialect::Bash,
            Some("sh" | "dash" | "ash") => Dialect::Posix,
            _ => Dialect::Other,
        };
        Self {
            program: program.to_owned(),
            path: path.to_owned(),
            dialect,
        }
    }

    /// The words that start it for a person.
    pub(crate) fn interactive(&self) -> Vec<String> {
        [&self.program, "-i"].map(str::to_owned).to_vec()
    }

    /// The words that run this line.
    pub(crate) fn running(&self, line: &str) -> Vec<String> {
        [&self.program, "-c", line].map(str::to_owned).to_vec()
    }
}
