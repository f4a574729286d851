//! The workspace as one caller sees it: turning the caller's words into a checked place.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;
use tokio_util::sync::CancellationToken;
use unicode_normalization::UnicodeNormalization;

use super::root::joined;
use super::{Kind, PathLock, Root, explain};
use crate::contract::{ErrorCode, Result, ToolContext, ToolError, WorkspacePath, text};

/// As in the kernel.
pub(in crate::sandbox) const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4095;

/// What to do when a path's last part is a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LastLink {
    Follow,
    Keep,
}

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub path: WorkspacePath,
    /// `None` when nothing is there yet.
    pub kind: Option<Kind>,
}

impl Place {
    pub(crate) fn existing(self) -> Result<Self> {
        match self.kind {
            Some(_) => Ok(self),
            None => Err(explain(&self.path, Errno::NOENT)),
        }
    }

    /// A regular file, or room for one.
    pub(crate) fn file(self) -> Result<Self> {
        match self.kind {
            None | Some(Kind::RegularFile) => Ok(self),
            Some(Kind::Directory) => Err(explain(&self.path, Errno::ISDIR)),
            Some(_) => Err(explain(&self.path, Errno::NXIO)),
        }
    }

    pub(crate) fn folder(self) -> Result<WorkspacePath> {
        let Self { path, kind } = self.existing()?;
        if kind != Some(Kind::Directory) {
            return Err(ErrorCode::InvalidArguments
                .with(format!("{} is not a folder. Name a folder.", path.quoted())));
        }
        Ok(path)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct View {
    pub root: Arc<Root>,
    /// The caller's whole world: the workspace, or the folder that its token is bound to.
    base: PathBuf,
    working_directory: PathBuf,
}

fn outside(asked: &str) -> ToolError {
    let asked = text::quoted(asked);
    ErrorCode::AccessDenied.with(format!(
        "{asked} leads outside the workspace. Use a path inside it, such as \"src/main.rs\"."
    ))
}

fn denied(asked: &str) -> ToolError {
    let asked = text::quoted(asked);
    ErrorCode::AccessDenied.with(format!(
        "{asked} is on the deny list, which guards secrets. Do without it, or ask the operator."
    ))
}

/// Last first and without `.`, as a stack of names that are still to be resolved.
fn names_last_first(path: &Path) -> Vec<OsString> {
    path.components()
        .rev()
        .filter(|part| *part != Component::CurDir)
        .map(|part| part.as_os_str().into())
        .collect()
}

impl View {
    pub(crate) fn of(root: &Arc<Root>, context: &ToolContext) -> Result<Self> {
        root.check_in_place()?;
        let base = context.token.scope.top_folder().to_owned();
        if context.token.is_of_user() {
            root.make_user_folder(&base)
                .map_err(|errno| explain(&base.display(), errno))?;
        }
        let mut view = Self {
            root: Arc::clone(root),
            working_directory: base.clone(),
            base,
        };
        if let Some(asked) = &context.working_directory {
            let folder = view
                .resolve(asked, LastLink::Follow)
                .and_then(Place::folder);
            let folder = folder.map_err(|error| {
                let detail = format!("The working directory {}", error.detail);
                error.code.with(detail)
            })?;
            view.working_directory = folder.real().to_owned();
        }
        Ok(view)
    }

    pub(in crate::sandbox) fn whole(root: &Arc<Root>) -> Self {
        Self {
            root: Arc::clone(root),
            base: PathBuf::new(),
            working_directory: PathBuf::new(),
        }
    }

    pub(crate) fn base(&self) -> &Path {
        &self.base
    }

    /// Spells a path from the workspace root as this caller would.
    pub(crate) fn show(&self, real: &Path) -> String {
        WorkspacePath::show(real, &self.working_directory)
    }

    /// Spells a path from the workspace root as a command, or Open WebUI's sidebar, knows it.
    pub(crate) fn show_absolute(&self, real: &Path) -> String {
        self.root.absolute(real).to_string_lossy().into_owned()
    }

    pub(crate) fn resolve(&self, asked: &str, last_link: LastLink) -> Result<Place> {
        if asked.contains('\0') {
            return Err(
                ErrorCode::InvalidArguments.with("A path cannot hold a NUL character. Remove it.")
            );
        }
        if asked.len() > MAX_PATH_BYTES {
            return Err(explain(&asked, Errno::NAMETOOLONG));
        }
        self.resolve_named(&self.named(asked)?, last_link, asked)
    }

    /// The path from the workspace root, by name alone. Neither links nor the deny list are looked
    /// at.
    pub(crate) fn named(&self, asked: &str) -> Result<PathBuf> {
        let path = Path::new(asked);
        let named = if path.is_absolute() {
            let below_root = self.root.relative(path);
            below_root.and_then(|path| joined(Path::new(""), path))
        } else {
            joined(&self.working_directory, path)
        };
        named
            .filter(|path| path.starts_with(&self.base))
            .ok_or_else(|| outside(asked))
    }

    /// What [`View::resolve`] would give for a plain path to a file, if that can be told without
    /// blocking.
    pub(crate) fn cached_file(
        root: &Root,
        context: &ToolContext,
        asked: &str,
    ) -> Option<WorkspacePath> {
        let base = context.token.scope.top_folder();
        let is_plain = context.working_directory.is_none()
            && asked.len() <= MAX_PATH_BYTES
            && !asked.starts_with('/');
        if !is_plain {
            return None;
        }
        let real = joined(base, asked.as_ref())?;
        let is_usable = real.starts_with(base)
            && !root.denies(&real, false)
            && root.is_cached_file(&real)
            && root.check_in_place().is_ok();
        is_usable.then(|| WorkspacePath::checked(real, base))
    }

    /// Where a link that a walk found leads, if the caller may go there.
    pub(crate) fn follow(&self, link: &Path) -> Result<Place> {
        self.resolve_named(link, LastLink::Follow, "")
    }

    fn resolve_named(&self, named: &Path, last_link: LastLink, asked: &str) -> Result<Place> {
        let (real, kind) = match self.root.kind(named) {
            Ok(Some(kind)) if kind != Kind::Symlink || last_link == LastLink::Keep => {
                (named.to_owned(), Some(kind))
            }
            _ => self.step_through(named, last_link, asked)?,
        };
        let is_folder = kind == Some(Kind::Directory);
        if self.root.denies(named, is_folder)
            || (real != named && self.root.denies(&real, is_folder))
        {
            return Err(denied(asked));
        }
        Ok(Place {
            path: WorkspacePath::checked(real, &self.working_directory),
            kind,
        })
    }

    /// Resolves one name at a time, so that each link and each name on the way is judged.
    fn step_through(
        &self,
        named: &Path,
        last_link: LastLink,
        asked: &str,
    ) -> Result<(PathBuf, Option<Kind>)> {
        let names_below_base = |path: &Path| {
            path.strip_prefix(&self.base)
                .map(names_last_first)
                .map_err(|_| outside(asked))
        };
        let failed = |errno| explain(&asked, errno);
        let mut real = self.base.clone();
        let mut ahead = names_below_base(named)?;
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                if real == self.base {
                    return Err(outside(asked));
                }
                real.pop();
                continue;
            }
            real.push(&name);
            if self.root.deny.denies_entry(&real, !ahead.is_empty()) {
                return Err(denied(asked));
            }
            let mut kind = self.root.kind(&real).map_err(failed)?;
            if kind.is_none()
                && let Some(twin) = self.same_text_in_other_form(&real)
            {
                real.set_file_name(twin);
                kind = self.root.kind(&real).map_err(failed)?;
            }
            if kind != Some(Kind::Symlink) || (ahead.is_empty() && last_link == LastLink::Keep) {
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(ErrorCode::NotFound.with(format!(
                    "{} is a loop of links. Use another path.",
                    text::quoted(asked)
                )));
            }
            let target = self.root.link_target(&real).map_err(failed)?;
            if target.is_absolute() {
                let from_root = self.root.relative(&target).ok_or_else(|| outside(asked))?;
                ahead.extend(names_below_base(from_root)?);
                real.clone_from(&self.base);
            } else {
                ahead.extend(names_last_first(&target));
                real.pop();
            }
        }
        let kind = self.root.kind(&real).map_err(failed)?;
        // A link here was put there since its name was judged.
        if kind == Some(Kind::Symlink) && last_link == LastLink::Follow {
            return Err(failed(Errno::LOOP));
        }
        Ok((real, kind))
    }

    /// The one entry whose name differs only in how accents are composed, as names from a Mac do.
    fn same_text_in_other_form(&self, missing: &Path) -> Option<OsString> {
        let wanted = missing
            .file_name()?
            .to_str()
            .filter(|name| !name.is_ascii())?;
        let is_twin = |name: &OsStr| {
            name.to_str()
                .is_some_and(|name| name.nfc().eq(wanted.nfc()))
        };
        let names = self.root.names_in(missing.parent()?).ok()?;
        let mut twins = names.into_iter().filter(|name| is_twin(name));
        let first = twins.next()?;
        let is_the_only_one = twins.next().is_none();
        is_the_only_one.then_some(first)
    }

    /// Whether the caller may change what stands at `real`, which need not come from
    /// [`View::resolve`].
    pub(crate) fn check_change(&self, real: &Path, is_folder: bool) -> Result<()> {
        if real == self.base {
            return Err(ErrorCode::AccessDenied
                .with("The workspace itself cannot be changed. Name something inside it."));
        }
        if real.starts_with(&self.base) {
            if self.root.denies(real, is_folder) || self.root.deny.leads_to_private(real) {
                return Err(denied(&self.show(real)));
            }
            self.check_git(real)?;
        }
        self.check_command_may_change(real)
    }

    /// The deny list has `.git`. This is for git directories with other names.
    fn check_git(&self, real: &Path) -> Result<()> {
        let has_threats = |folder| !self.root.git_threats(folder, folder).is_empty();
        let cause = if self.root.git_control(real).is_some() {
            "is among a git repository's hooks and config"
        } else if self.root.git_dir_known_by(real).is_some() {
            "marks a git repository as one, and so guards its hooks and config"
        } else if let Some(folder) = self.root.git_dir_completed_by(real)
            && has_threats(folder)
        {
            "would make its folder a git repository with hooks or config of its own"
        } else {
            return Ok(());
        };
        Err(ErrorCode::AccessDenied.with(format!(
            "{} {cause}, which can run programs as the operator. Ask the operator to change it.",
            text::quoted(&self.show(real))
        )))
    }

    /// [`View::check_change`] for a command, which can make files with denied names and works
    /// inside `.git`.
    pub(crate) fn check_command_may_change(&self, real: &Path) -> Result<()> {
        let shown = self.show(real);
        if !real.starts_with(&self.base) {
            return Err(outside(&shown));
        }
        if self.root.deny.is_private(real) {
            return Err(denied(&shown));
        }
        if self.root.is_writable(real) {
            return Ok(());
        }
        let writable: Vec<_> = self
            .root
            .writable()
            .iter()
            .filter(|folder| folder.starts_with(&self.base))
            .map(|folder| text::quoted(&self.show(folder)))
            .collect();
        let advice = if writable.is_empty() {
            "Nothing may be changed; ask the operator".to_owned()
        } else {
            format!("Only these folders may be changed: {}", writable.join(", "))
        };
        Err(ErrorCode::AccessDenied.with(format!(
            "{} is not writable. {advice}.",
            text::quoted(&shown)
        )))
    }

    /// Waits until no earlier call holds any of these paths, or anything above or below them.
    pub(crate) async fn lock(&self, paths: &[&Path]) -> PathLock {
        let lock = self.request_lock(paths, CancellationToken::new());
        lock.granted().await;
        lock
    }

    /// Joins the queue for these paths. Cancelling `released` frees them.
    pub(crate) fn request_lock(&self, paths: &[&Path], released: CancellationToken) -> PathLock {
        self.root.locks.request(paths, released)
    }
}
