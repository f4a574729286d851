//! Mounting the masks in a bubblewrap sandbox, and keeping them there.
//!
//! bubblewrap reads the whole mount table again for each mount that it makes. So it makes none of
//! these. The helper adds them once the sandbox stands, while the command waits to begin.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::Masks;
use super::disguise::{Disguise, Disguises};
use crate::sandbox::commands::handshake::Handshake;
use crate::sandbox::commands::helper::{IndexCopy, MaskRequest, Mounter};
use crate::sandbox::files::{Stamp, View, git};

pub(in crate::sandbox::commands) struct MountedMasks {
    view: View,
    mounter: Mounter,
    namespace: OwnedFd,
    started: SystemTime,
    /// The kernel drops a mount when what it covers is replaced from outside.
    covered: BTreeMap<PathBuf, Option<Stamp>>,
    pinned: BTreeSet<PathBuf>,
    /// `None` if the command gets no disguises.
    maker: Option<Arc<Disguises>>,
    /// For each git index that may be covered.
    disguises: BTreeMap<PathBuf, Option<Arc<Disguise>>>,
}

impl MountedMasks {
    /// Mounts the masks, and lets the command begin. `None` if bubblewrap has failed.
    pub(crate) fn mount(
        handshake: Handshake,
        mounter: Mounter,
        view: &View,
        masks: &Masks,
        maker: Option<Arc<Disguises>>,
    ) -> io::Result<Option<Self>> {
        let started = SystemTime::now();
        // bubblewrap is at work meanwhile.
        let covered = stamps(view, masks.mount_points());
        let Some(namespace) = handshake.namespace("mnt")? else {
            return Ok(None);
        };
        let mut mounted = Self {
            view: view.clone(),
            mounter,
            namespace,
            started,
            covered,
            pinned: BTreeSet::new(),
            maker,
            disguises: masks
                .tracked
                .iter()
                .map(|tracked| (tracked.index.clone(), None))
                .collect(),
        };
        mounted.add(masks)?;
        handshake.let_begin()?;
        Ok(Some(mounted))
    }

    pub(crate) fn may_have_lost_one(&self) -> bool {
        let has_changed = |path: &Path, known: Option<Stamp>| {
            let now = stamp(&self.view, path);
            match (known, now) {
                (Some(known), Some(now)) => !known.is_untouched(&now),
                (None, None) => false,
                _ => true,
            }
        };
        let mut covered = self.covered.iter();
        let mut disguises = self.disguises.values().flatten();
        covered.any(|(path, known)| has_changed(path, *known))
            || disguises.any(|disguise| has_changed(&disguise.of.index, Some(disguise.of.stamp)))
    }

    /// Without its disguise a file is hidden all the same, and git reports it as changed.
    fn renew_disguises(&mut self, masks: &Masks) {
        let Some(maker) = &self.maker else { return };
        for (index, disguise) in &mut self.disguises {
            let tracked = masks.tracked.iter().find(|tracked| tracked.index == *index);
            let Some(tracked) = tracked else {
                *disguise = None;
                continue;
            };
            match maker.of(tracked, &self.view.root) {
                Ok(new) => *disguise = Some(new),
                Err(error) => tracing::debug!(%error, "git may see a change in a hidden file"),
            }
        }
    }

    /// Puts back what the person's renames have taken away. `masks` are as they would be now.
    pub(crate) fn repair(&mut self, mut masks: Masks) -> io::Result<()> {
        // What is new may be the job's own, such as a key that it has made for a test.
        let is_new = |path: &Path| {
            self.view
                .root
                .born_at(path)
                .is_some_and(|born| born >= self.started)
        };
        let was_covered = |path: &Path| self.covered.contains_key(path);
        masks
            .hidden
            .retain(|path| was_covered(path) || !is_new(path));
        // A `.git` file is a repository by itself. A submodule's appears in a folder that was
        // there.
        let is_in_new_repository = |path: &Path| {
            is_new(path) && (git::is_dot_git(path) || path.parent().is_some_and(is_new))
        };
        masks
            .read_only
            .retain(|path| was_covered(path) || !is_in_new_repository(path));
        masks.absent_controls.clear();
        if !masks.pinned.is_empty() {
            masks.pin_folders(self.view.base());
        }
        let watched = self
            .covered
            .keys()
            .map(PathBuf::as_path)
            .chain(masks.mount_points());
        self.covered = stamps(&self.view, watched);
        self.add(&masks)
    }

    fn add(&mut self, masks: &Masks) -> io::Result<()> {
        self.renew_disguises(masks);
        let request = self.request_for(masks);
        self.pinned.extend(masks.pinned.iter().cloned());
        self.mounter.mount(request, &self.namespace)
    }

    /// Folders that are pinned already are left out.
    fn request_for(&self, masks: &Masks) -> MaskRequest {
        let base = self.view.base();
        let from_base = |path: &Path| Some(OsString::from(path.strip_prefix(base).ok()?));
        let new_pins = masks.pinned.difference(&self.pinned);
        let disguised = self
            .disguises
            .values()
            .flatten()
            .flat_map(|disguise| &disguise.masks);
        let indexes = self.disguises.values().flatten().filter_map(|disguise| {
            Some(IndexCopy {
                path: from_base(&disguise.of.index)?,
                name: disguise.index_name.clone(),
                original: disguise.of.stamp,
            })
        });
        MaskRequest {
            disguised: disguised
                .filter_map(|(path, name)| Some((from_base(path)?, name.clone())))
                .collect(),
            indexes: indexes.collect(),
            base: self.view.root.absolute(base).into(),
            pinned: new_pins.filter_map(|path| from_base(path)).collect(),
            read_only: masks
                .read_only
                .iter()
                .filter_map(|path| from_base(path))
                .collect(),
            hidden: masks
                .hidden
                .iter()
                .filter_map(|(path, _)| from_base(path))
                .collect(),
        }
    }
}

fn stamp(view: &View, path: &Path) -> Option<Stamp> {
    view.root.inspect(path).ok()?.stamp
}

fn stamps<'a>(
    view: &View,
    paths: impl Iterator<Item = &'a Path>,
) -> BTreeMap<PathBuf, Option<Stamp>> {
    paths
        .map(|path| (path.to_owned(), stamp(view, path)))
        .collect()
}
