//! Copying the operator's git config, with the files that it includes and names.

use std::collections::BTreeSet;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::copier::{Copier, Original};
use super::{Applies, LeftOut, git_keys};
use crate::sandbox::{credentials, host};

/// Files can include each other.
const MAX_FILES: usize = 100;

/// Work that git leaves to the background would be killed halfway when the command ends.
const FIXED: &str =
    "[safe]\ndirectory = *\n[gc]\nautoDetach = false\n[maintenance]\nautoDetach = false\n";

/// One line of a config, as `git config --list` gives it.
struct Setting {
    section: String,
    name: Option<String>,
    key: String,
    value: String,
}

impl Setting {
    fn parse(entry: &str) -> Option<Self> {
        let (path, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        let (section, rest) = path.split_once('.')?;
        let (name, key) = match rest.rsplit_once('.') {
            Some((name, key)) => (Some(name), key),
            None => (None, rest),
        };
        Some(Self {
            section: section.to_owned(),
            name: name.map(str::to_owned),
            key: key.to_owned(),
            value: value.to_owned(),
        })
    }

    /// The section, with `.*` if it has a name.
    fn kind(&self) -> String {
        let ending = if self.name.is_some() { ".*" } else { "" };
        format!("{}{ending}", self.section)
    }

    fn is_true(&self) -> bool {
        !["false", "no", "off", "0", ""].contains(&self.value.to_lowercase().as_str())
    }

    /// This setting as a line of a config, with another value.
    fn with(&self, value: impl AsRef<Path>) -> String {
        line(&self.section, self.name.as_deref(), &self.key, value)
    }
}

fn line(section: &str, name: Option<&str>, key: &str, value: impl AsRef<Path>) -> String {
    let quoted = |text: &str| {
        let escaped = text
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        format!("\"{escaped}\"")
    };
    let name = name
        .map(|name| format!(" {}", quoted(name)))
        .unwrap_or_default();
    format!(
        "[{section}{name}]\n\t{key} = {}\n",
        quoted(&value.as_ref().to_string_lossy())
    )
}

struct GitCopier<'a, 'b> {
    copier: &'a mut Copier<'b>,
    excludes: &'a str,
    left_out: &'a mut LeftOut,
    /// The filters that say how a file is checked out.
    smudging: BTreeSet<String>,
    files_read: usize,
}

/// Gives the config's path for commands.
pub(super) fn copy(
    copier: &mut Copier<'_>,
    excludes: &str,
    left_out: &mut LeftOut,
) -> io::Result<PathBuf> {
    let folder = copier.named_by("XDG_CONFIG_HOME", ".config").join("git");
    let mut git = GitCopier {
        copier,
        excludes,
        left_out,
        smudging: BTreeSet::new(),
        files_read: 0,
    };
    // What git would use where the operator has set nothing.
    let login = host::login_name();
    let mut text = line("user", None, "name", &login);
    text += &line("user", None, "email", format!("{login}@localhost"));
    text += &git.excludes_file(&folder.join("ignore"), None)?;
    if let Some(copy) = git.copy_whole(&folder.join("attributes"), None)? {
        text += &line("core", None, "attributesFile", copy);
    }

    let mut originals = vec![git.system_config()];
    match std::env::var_os("GIT_CONFIG_GLOBAL") {
        Some(path) => originals.push(path.into()),
        None => originals.extend([folder.join("config"), git.copier.in_home(".gitconfig")]),
    }
    for path in originals {
        text += &git.config(&path, None, Applies::Always)?;
    }
    git.copier.write("gitconfig", &(text + FIXED))
}

impl GitCopier<'_, '_> {
    /// Git reads its own format best.
    fn run(&self, arguments: &[&str], input: &str) -> io::Result<String> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let mut git = host::command(self.copier.root.path(), "git", arguments)?;
        let output = git
            .as_std_mut()
            .stdin(stdin)
            .stdout(Stdio::piped())
            .output()?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Its place depends on how git was built.
    fn system_config(&self) -> PathBuf {
        let arguments = ["config", "--system", "--list", "--null", "--show-origin"];
        let listing = self.run(&arguments, "").unwrap_or_default();
        let origin = listing
            .split('\0')
            .next()
            .and_then(|origin| origin.strip_prefix("file:"));
        origin.unwrap_or_default().into()
    }

    /// The text that commands get for the config at `path`.
    fn config(
        &mut self,
        path: &Path,
        named_in: Option<&Original>,
        applies: Applies,
    ) -> io::Result<String> {
        self.files_read += 1;
        let Some(file) = self.copier.read(path, named_in) else {
            return Ok(String::new());
        };
        if self.files_read > MAX_FILES {
            return Ok(String::new());
        }
        let arguments = ["config", "--file", "-", "--list", "--null"];
        let listing = self.run(&arguments, &file.text).unwrap_or_default();
        let settings: Vec<_> = listing.split('\0').filter_map(Setting::parse).collect();
        let mut text = String::new();
        for setting in &settings {
            self.note_if_left_out(setting, applies);
            text += &self.setting(setting, &file, applies)?.unwrap_or_default();
        }
        Ok(text + &self.required_filters(&settings))
    }

    /// The text that commands get for one setting of `file`. `None` if it is left out.
    fn setting(
        &mut self,
        setting: &Setting,
        file: &Original,
        applies: Applies,
    ) -> io::Result<Option<String>> {
        let path = self.copier.expand(&setting.value);
        let name = setting.name.as_deref().unwrap_or_default();
        Ok(match (setting.kind().as_str(), setting.key.as_str()) {
            ("include", "path") => {
                Some(self.config(&file.path.with_file_name(path), Some(file), applies)?)
            }
            ("includeif.*", "path") => {
                let path = file.path.with_file_name(path);
                let text = self.config(&path, Some(file), Applies::InSomeRepositories)?;
                let copy_name = self.copier.unique_name("gitconfig");
                let copy = self.copier.write(copy_name, &text)?;
                let condition = self.condition(name, file);
                condition.map(|condition| line("includeIf", Some(&condition), "path", copy))
            }
            ("core", "excludesfile") => Some(self.excludes_file(&path, Some(file))?),
            ("core", "attributesfile") | ("commit", "template") => self
                .copy_whole(&path, Some(file))?
                .map(|copy| setting.with(copy)),
            ("core", "hookspath") => self.can_see(&path).then(|| setting.with(path)),
            ("user" | "author" | "committer", "name" | "email") => {
                Some(setting.with(&setting.value))
            }
            _ if credentials::removed_from(name).as_deref() != Some(name) => None,
            ("http" | "http.*", "sslcainfo" | "sslcapath") => self
                .copier
                .certificates(&path)?
                .map(|copy| setting.with(copy)),
            // Without keys, a rewrite to SSH would only make public repositories fail.
            ("url.*", "insteadof" | "pushinsteadof") if name.starts_with("http") => {
                credentials::removed_from(&setting.value).map(|value| setting.with(value))
            }
            ("alias", _) => is_plain_alias(setting).then(|| setting.with(&setting.value)),
            (kind, key) if git_keys::is_copied(kind, key) => {
                match credentials::removed_from(&setting.value) {
                    Some(value) => Some(setting.with(value)),
                    // A filter that cannot be copied must fail, or git would store the file
                    // unfiltered.
                    None if kind == "filter.*" => Some(setting.with("false")),
                    None => None,
                }
            }
            _ => None,
        })
    }

    fn note_if_left_out(&mut self, setting: &Setting, applies: Applies) {
        let is_hidden = !self.can_see(&self.copier.expand(&setting.value));
        let (known, is_on) = match (setting.kind().as_str(), setting.key.as_str()) {
            ("commit", "gpgsign") => (&mut self.left_out.commit_signing, setting.is_true()),
            ("tag", "gpgsign") => (&mut self.left_out.tag_signing, setting.is_true()),
            ("core", "hookspath") => (&mut self.left_out.hooks, is_hidden),
            ("init", "templatedir") => (
                &mut self.left_out.repository_template,
                !setting.value.is_empty(),
            ),
            ("diff", "external") => (&mut self.left_out.diff_program, true),
            ("alias", _) if !is_plain_alias(setting) => {
                self.left_out.git_aliases.push(setting.key.clone());
                return;
            }
            _ => return,
        };
        *known = match applies {
            Applies::Always if is_on => Applies::Always,
            Applies::Always => Applies::Never,
            _ if is_on => applies.max(*known),
            _ => applies.min(*known),
        };
    }

    /// Git passes over a filter that fails, unless it is required. One may fail only in the
    /// sandbox.
    fn required_filters(&mut self, settings: &[Setting]) -> String {
        let with_key = |keys: [&'static str; 2]| {
            let filters = settings
                .iter()
                .filter(|setting| setting.section == "filter");
            let filters = filters.filter(move |setting| keys.contains(&setting.key.as_str()));
            filters.filter_map(|setting| setting.name.clone())
        };
        self.smudging.extend(with_key(["smudge", "process"]));
        let mut text = String::new();
        for name in with_key(["clean", "process"]) {
            text += &line("filter", Some(&name), "required", "true");
            if !self.smudging.contains(&name) {
                text += &line("filter", Some(&name), "smudge", "cat");
            }
        }
        text
    }

    fn can_see(&self, path: &Path) -> bool {
        path.is_relative()
            || path == Path::new("/dev/null")
            || path.starts_with(self.copier.root.path())
            || self.copier.host_mounts.shows(path)
    }

    /// In a condition, `~/` and `./` mean the operator's folders, and not the copy's.
    fn condition(&self, condition: &str, file: &Original) -> Option<String> {
        let (kind, pattern) = condition.split_once(':')?;
        if !kind.starts_with("gitdir") {
            return (!credentials::are_in(pattern)).then(|| condition.to_owned());
        }
        let pattern = match pattern.strip_prefix("./") {
            Some(rest) => file.path.with_file_name(rest),
            None => self.copier.expand(pattern),
        };
        Some(format!("{kind}:{}", pattern.display()))
    }

    /// Git fails on a masked file that it is asked to add, so it is told to pass over them too.
    fn excludes_file(&mut self, path: &Path, named_in: Option<&Original>) -> io::Result<String> {
        let own = self.copier.read(path, named_in).map(|file| file.text);
        let name = self.copier.unique_name("gitignore");
        let text = self.excludes.to_owned() + &own.unwrap_or_default();
        let copy = self.copier.write(name, &text)?;
        Ok(line("core", None, "excludesFile", copy))
    }

    fn copy_whole(
        &mut self,
        path: &Path,
        named_in: Option<&Original>,
    ) -> io::Result<Option<PathBuf>> {
        let Some(file) = self.copier.read(path, named_in) else {
            return Ok(None);
        };
        let name = self.copier.unique_name("gitfile");
        self.copier.write(name, &file.text).map(Some)
    }
}

/// A shell alias is free text, in which no credential could be told.
fn is_plain_alias(setting: &Setting) -> bool {
    !setting.value.starts_with('!') && !credentials::are_in(&setting.value)
}
