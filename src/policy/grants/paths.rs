//! The paths that a grant names.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::contract::{ErrorCode, Result, ToolError, text};

#[derive(Clone, Debug, Default)]
pub(super) struct PathPatterns {
    names: GlobSet,
    /// The folders with all below them. No list of single levels, however long, amounts to one.
    subtrees: GlobSet,
    is_everything: bool,
}

/// What one pattern stands for.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Shape<'a> {
    Everything,
    /// A path with no glob in it, and all below it.
    Plain(&'a str),
    /// All below the folders that this glob matches.
    Below(&'a str),
    Glob(&'a str),
}

/// Spells a path as effects do: with no `./` in front and no `/` behind.
pub(super) fn plain(path: &str) -> &str {
    match path.trim_start_matches("./").trim_end_matches('/') {
        "" => ".",
        path => path,
    }
}

/// Whether the path has a `//` or a `/./`, which no path of an effect has.
pub(super) fn has_redundant_part(path: &str) -> bool {
    let path = plain(path);
    path != "." && path.split('/').any(|part| part.is_empty() || part == ".")
}

/// The one path that a pattern matches, if all its special characters are escaped.
pub(super) fn literal(pattern: &str) -> Option<String> {
    let mut path = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '*' | '?' | '{' => return None,
            '\\' => path.push(characters.next()?),
            '[' => {
                path.push(characters.next()?);
                if characters.next() != Some(']') {
                    return None;
                }
            }
            plain => path.push(plain),
        }
    }
    Some(path)
}

fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{'])
}

pub(super) fn is_exclusion(pattern: &str) -> bool {
    pattern.starts_with('!')
}

pub(super) fn shape(pattern: &str) -> Shape<'_> {
    let pattern = plain(pattern);
    if [".", "**", "**/*"].contains(&pattern) {
        return Shape::Everything;
    }
    if !is_glob(pattern) {
        return Shape::Plain(pattern);
    }
    match pattern
        .strip_suffix("/**")
        .or(pattern.strip_suffix("/**/*"))
    {
        Some(folders) => Shape::Below(folders),
        None => Shape::Glob(pattern),
    }
}

pub(super) fn check_inside_workspace(field: &str, path: &str) -> Result<()> {
    if path.is_empty() || path.starts_with('/') || path.split('/').any(|part| part == "..") {
        let path = text::quoted(path);
        return Err(ErrorCode::InvalidRequest.with(format!(
            "{field}: {path} must start at the workspace root, and stay below it."
        )));
    }
    Ok(())
}

impl PathPatterns {
    pub(super) fn new(patterns: &[String]) -> Result<Self> {
        let mut names = GlobSetBuilder::new();
        let mut subtrees = GlobSetBuilder::new();
        let mut is_everything = false;
        for pattern in patterns {
            check_inside_workspace("paths", pattern)?;
            match shape(pattern) {
                Shape::Everything => is_everything = true,
                Shape::Plain(path) => {
                    add(&mut names, path)?;
                    add(&mut subtrees, path)?;
                }
                Shape::Below(folders) => add(&mut subtrees, folders)?,
                Shape::Glob(glob) => add(&mut names, glob)?,
            }
        }
        // Without the exclusion that was meant, the rest would cover too much.
        if patterns.iter().any(|pattern| is_exclusion(pattern)) {
            return Ok(Self::default());
        }
        Ok(Self {
            names: names.build().map_err(invalid)?,
            subtrees: subtrees.build().map_err(invalid)?,
            is_everything,
        })
    }

    pub(super) fn covers(&self, path: &str) -> bool {
        self.is_everything || self.names.is_match(path) || self.is_in_subtree(path)
    }

    pub(super) fn covers_all_below(&self, folder: &str) -> bool {
        // The workspace's own name would pass for a folder in it.
        let is_subtree = folder != "." && self.subtrees.is_match(folder);
        self.is_everything || is_subtree || self.is_in_subtree(folder)
    }

    fn is_in_subtree(&self, path: &str) -> bool {
        path.match_indices('/')
            .any(|(end, _)| self.subtrees.is_match(&path[..end]))
    }
}

fn add(set: &mut GlobSetBuilder, pattern: &str) -> Result<()> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    set.add(glob.map_err(invalid)?);
    Ok(())
}

fn invalid(cause: globset::Error) -> ToolError {
    ErrorCode::InvalidRequest.with(format!("paths: {cause}"))
}
