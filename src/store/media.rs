//! Copies of published files, and the signed links to them.
//!
//! A copy is `media/TOKEN/HASH.ENDING`, and its link is `TOKEN~EXPIRY~SIGNATURE~HASH.ENDING/NAME`, where the name is
//! that of the file. Links of format 1 have no name. All of this blocks.

use std::fs;
use std::io::{self, Read, Seek};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::clock::RetentionClock;
use super::data_dir::MEDIA_KEY_FILE;
use super::{DataDir, Result, StoreError};
use crate::config::{MediaSettings, megabytes};
use crate::contract::{Token, random_bytes};

/// In hex digits. Models copy links by hand, so they are kept short. 128 bits are beyond guessing.
const SIGNATURE_LENGTH: usize = 32;
/// How many hex digits of a copy's hash make its name.
const NAME_LENGTH: usize = 20;

pub(crate) struct MediaStore {
    folder: PathBuf,
    key: [u8; 32],
    settings: MediaSettings,
    clock: Arc<RetentionClock>,
}

fn unix_secs() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

impl MediaStore {
    pub(super) fn open(
        folder: &DataDir,
        settings: &MediaSettings,
        clock: Arc<RetentionClock>,
    ) -> Result<Self> {
        let secret = match DataDir::read_line(folder.path(), MEDIA_KEY_FILE)? {
            Some(secret) if secret.len() >= 32 => secret,
            Some(_) => {
                return Err(StoreError::Other(format!(
                    "{MEDIA_KEY_FILE} is damaged. Delete it; the media links made so far then end"
                )));
            }
            None => {
                let secret = blake3::Hash::from(random_bytes()).to_string();
                folder.write_private(MEDIA_KEY_FILE, &secret)?;
                secret
            }
        };
        Ok(Self {
            folder: folder.path().join("media"),
            key: blake3::derive_key("toolbooth media links", secret.as_bytes()),
            settings: settings.clone(),
            clock,
        })
    }

    pub(crate) fn max_file_size(&self) -> usize {
        megabytes(self.settings.max_file_mb.min(self.settings.max_size_mb))
            .try_into()
            .unwrap_or(usize::MAX)
    }

    fn link_lifetime(&self) -> Duration {
        Duration::from_secs(self.settings.link_ttl_secs.get().into())
    }

    /// The file's name is signed too, or whoever has the link could offer the bytes as a program.
    fn sign(&self, owner: &str, expiry: u64, copy: &str, file_name: Option<&str>) -> blake3::Hash {
        let mut signed = format!("{owner}/{expiry}/{copy}");
        if let Some(file_name) = file_name {
            signed += &format!("/{file_name}");
        }
        blake3::keyed_hash(&self.key, signed.as_bytes())
    }

    /// Gives the link's id. `ending` alone decides the type that the copy is served as.
    pub(crate) fn publish(
        &self,
        token: &Token,
        mut content: impl Read,
        ending: &str,
        file_name: &str,
    ) -> io::Result<String> {
        let owner = token.identity();
        let expiry = unix_secs() + self.link_lifetime().as_secs();
        let folder = self.folder.join(&owner);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)?;
        let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
        io::copy(&mut content, &mut copy)?;
        copy.rewind()?;
        let hash = blake3::Hasher::new().update_reader(&copy)?.finalize();
        let name = format!("{}.{ending}", &hash.to_hex()[..NAME_LENGTH]);
        copy.as_file().sync_data()?;
        copy.persist(folder.join(&name))?;
        self.trim(&folder);
        let signature = self.sign(&owner, expiry, &name, Some(file_name)).to_hex();
        let signature = &signature[..SIGNATURE_LENGTH];
        Ok(format!("{owner}~{expiry}~{signature}~{name}"))
    }

    /// The file behind a link that is sound and has not expired, with its token's identity.
    pub(crate) fn find<'a>(
        &self,
        id: &'a str,
        file_name: Option<&str>,
    ) -> Option<(PathBuf, &'a str)> {
        let [owner, expiry, signature, name] = id.split('~').collect::<Vec<_>>().try_into().ok()?;
        let expiry: u64 = expiry.parse().ok()?;
        if expiry <= unix_secs() {
            return None;
        }
        // Otherwise the file's name could be moved into the copy's.
        if name.contains('/') {
            return None;
        }
        let expected = self.sign(owner, expiry, name, file_name).to_hex();
        let expected = &expected[..SIGNATURE_LENGTH];
        // Hashes compare in constant time.
        if blake3::hash(signature.as_bytes()) != blake3::hash(expected.as_bytes()) {
            return None;
        }
        Some((self.folder.join(owner).join(name), owner))
    }

    /// Removes a token's copies that are too old, and then its oldest until the rest fit.
    fn trim(&self, folder: &Path) {
        let copies = folder.read_dir().into_iter().flatten().flatten();
        let mut copies: Vec<_> = copies
            .filter_map(|entry| {
                let file = entry.metadata().ok()?;
                Some((file.modified().ok()?, file.len(), entry.path()))
            })
            .collect();
        copies.sort();
        let oldest = SystemTime::from(self.clock.now().minus(self.link_lifetime()));
        let mut bytes = 0;
        for (time, size, path) in copies.into_iter().rev() {
            bytes += size;
            if bytes > megabytes(self.settings.max_size_mb) || time < oldest {
                drop(fs::remove_file(path));
            }
        }
    }

    /// `live` are the identities of the tokens that still work.
    pub(super) fn tidy(&self, live: &[String]) {
        for entry in self.folder.read_dir().into_iter().flatten().flatten() {
            if Token::is_among(&entry.file_name().to_string_lossy(), live) {
                self.trim(&entry.path());
            } else {
                drop(fs::remove_dir_all(entry.path()));
            }
        }
    }
}
