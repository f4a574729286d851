//! The containers of Office files: finding the format inside, and reading or changing entries.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek, SeekFrom, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::job::Result;
use super::{Failure, Format};

/// Text is seldom packed tighter than 30 to 1. A bomb is packed 1,000 to 1.
const MAX_RATIO: u64 = 100;
/// Up to this size, any ratio will do.
const ALWAYS_UNPACKED: u64 = 256 << 20;

/// Every document has one of these entries.
const LANDMARKS: [&str; 4] = [
    "[Content_Types].xml",
    "mimetype",
    "META-INF/manifest.xml",
    "META-INF/container.xml",
];

const MEDIA_ENDINGS: &[&str] = &[
    "png", "jpg", "jpeg", "gif", "tif", "tiff", "bmp", "emf", "wmf", "wdp", "webp", "mp4", "m4v",
    "mov", "avi", "wmv", "mpg", "mp3", "m4a", "wav", "ttf", "otf", "odttf", "fntdata",
];

pub(super) type Package<'a> = ZipArchive<Cursor<&'a [u8]>>;

impl From<ZipError> for Failure {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => Self::Password,
            error => Self::damaged(error),
        }
    }
}

/// Gives the archive without its pictures and films, which can be most of it and hold no text.
pub(super) fn open_zip(mut file: &File) -> Result<(Format, Vec<u8>)> {
    let size = file.seek(SeekFrom::End(0))?;
    let mut archive = ZipArchive::new(BufReader::new(file))?;
    let is_landmark = |name: &str| LANDMARKS.iter().any(|it| it.eq_ignore_ascii_case(name));
    if !archive.file_names().any(is_landmark) {
        return Err(Failure::NotADocument);
    }
    let mut slim = ZipWriter::new(Cursor::new(Vec::new()));
    let mut unpacked: u64 = 0;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        if entry.encrypted() {
            return Err(Failure::Password);
        }
        if !is_media(entry.name()) {
            unpacked = unpacked.saturating_add(entry.size());
            // Some programs on Windows write their own separator.
            let name = entry.name().replace('\\', "/");
            slim.raw_copy_file_rename(entry, name)?;
        }
    }
    if unpacked > ALWAYS_UNPACKED.max(size * MAX_RATIO) {
        return Err(Failure::TooComplex(format!(
            "it unpacks to {} MB, over {MAX_RATIO} times its size",
            unpacked >> 20
        )));
    }
    let bytes = slim.finish()?.into_inner();
    Ok((format_of_zip(&bytes)?, bytes))
}

fn is_media(name: &str) -> bool {
    let ending = name.rsplit('.').next().unwrap_or_default();
    MEDIA_ENDINGS
        .iter()
        .any(|it| it.eq_ignore_ascii_case(ending))
}

fn format_of_zip(bytes: &[u8]) -> Result<Format> {
    let package = open(bytes)?;
    let has = |name: &str| package.index_for_name(name).is_some();
    // LibreOffice encrypts all entries as one.
    if has("encrypted-package") || has("META-INF/rights.xml") {
        return Err(Failure::Password);
    }
    Ok(match anydoc::Format::from_bytes(bytes) {
        Some(anydoc::Format::Docx) => Format::Docx,
        Some(anydoc::Format::Pptx) => Format::Pptx,
        Some(anydoc::Format::Excel) if has("xl/workbook.bin") => Format::Xlsb,
        Some(anydoc::Format::Excel) => Format::Xlsx,
        Some(anydoc::Format::Odt) => Format::Odt,
        Some(anydoc::Format::Ods) => Format::Ods,
        Some(anydoc::Format::Odp) => Format::Odp,
        Some(anydoc::Format::Epub) => Format::Epub,
        _ => return Err(Failure::NotADocument),
    })
}

pub(super) fn open_compound_file(bytes: Vec<u8>) -> Result<(Format, Vec<u8>)> {
    let format = match cfb::CompoundFile::open(Cursor::new(&bytes)) {
        Ok(file) if file.exists("EncryptedPackage") => return Err(Failure::Password),
        Ok(file) if file.exists("WordDocument") => Format::Doc,
        Ok(file) if file.exists("PowerPoint Document") => Format::Ppt,
        Ok(file) if file.exists("Workbook") || file.exists("Book") => Format::Xls,
        Ok(_) => return Err(Failure::NotADocument),
        Err(error) => return Err(Failure::damaged(error)),
    };
    Ok((format, bytes))
}

pub(super) fn open(bytes: &[u8]) -> Result<Package<'_>> {
    Ok(ZipArchive::new(Cursor::new(bytes))?)
}

pub(super) fn text_of(package: &mut Package<'_>, name: &str) -> Result<String> {
    let mut entry = package
        .by_name(name)
        .map_err(|error| Failure::damaged(format_args!("{name}: {error}")))?;
    let mut bytes = Vec::new();
    entry.read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// A copy in which these entries have new text.
pub(super) fn with_entries(
    package: &mut Package<'_>,
    entries: &BTreeMap<String, String>,
) -> Result<Vec<u8>> {
    let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for index in 0..package.len() {
        let entry = package.by_index_raw(index)?;
        if let Some(text) = entries.get(entry.name()) {
            copy.start_file(entry.name(), stored)?;
            copy.write_all(text.as_bytes())?;
        } else {
            copy.raw_copy_file(entry)?;
        }
    }
    Ok(copy.finish()?.into_inner())
}

/// Refuses an OpenDocument file that is under a password.
pub(super) fn open_odf(bytes: &[u8]) -> Result<Package<'_>> {
    let mut package = open(bytes)?;
    let manifest = text_of(&mut package, "META-INF/manifest.xml");
    if manifest.is_ok_and(|xml| xml.contains(":encryption-data")) {
        return Err(Failure::Password);
    }
    Ok(package)
}

/// A stream of a compound file.
pub(super) fn stream_of(bytes: &[u8], name: &str) -> std::io::Result<Vec<u8>> {
    let mut stream = Vec::new();
    cfb::CompoundFile::open(Cursor::new(bytes))?
        .open_stream(name)?
        .read_to_end(&mut stream)?;
    Ok(stream)
}
