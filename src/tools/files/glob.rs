//! Globs as people and models type them.

use std::borrow::Cow;
use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use unicode_normalization::UnicodeNormalization;

use crate::contract::{ErrorCode, Result, look_alikes, text};

const MAX_PATTERN_BYTES: usize = 1024;

/// A glob as `.gitignore` and ripgrep read it: without a `/` it matches names at any depth, and `!`
/// inverts it. Beyond that, commas separate globs, brackets and braces also match themselves, and
/// characters that look the same are the same.
pub(super) struct PathGlob {
    /// `None` when there are only inverted globs.
    wanted: Option<GlobSet>,
    unwanted: GlobSet,
    pattern: String,
}

impl PathGlob {
    pub(super) fn new(argument: &str, pattern: &str) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| {
            let pattern = text::quoted(pattern);
            ErrorCode::InvalidArguments.with(format!(
                "{argument} {pattern} is no glob: {cause}. Try one such as \"*.py\"."
            ))
        };
        if pattern.is_empty() || pattern.len() > MAX_PATTERN_BYTES {
            return Err(invalid(&"it must have 1 to 1024 bytes"));
        }
        let mut wanted = Vec::new();
        let mut unwanted = Vec::new();
        for Glob { text, is_inverted } in globs_in(pattern) {
            let glob = anchored(text);
            if is_inverted {
                // Leaving a folder out leaves out all that it holds.
                unwanted.push(format!("{glob}/**"));
                unwanted.push(glob);
            } else {
                wanted.push(glob);
            }
        }
        let set = |globs: &[String]| set_of(globs, false).map_err(|error| invalid(error.kind()));
        let wanted = if wanted.is_empty() {
            None
        } else {
            Some(set(&wanted)?)
        };
        Ok(Self {
            wanted,
            unwanted: set(&unwanted)?,
            pattern: pattern.to_owned(),
        })
    }

    /// A glob that forgives the usual slips: case, a path that starts further down or names the
    /// `start` folder again, a folder in place of its files, and a space or a bar between globs. It
    /// serves to explain an empty result.
    pub(super) fn loosened(&self, start: &str) -> Option<Self> {
        self.wanted.as_ref()?;
        let mut globs = Vec::new();
        for Glob {
            text: glob,
            is_inverted,
        } in globs_in(&self.pattern)
        {
            if is_inverted {
                continue;
            }
            let pieces = glob
                .split([' ', '|', ';'])
                .filter(|piece| piece.starts_with("*."));
            let below_start = glob
                .split_once(&format!("{start}/"))
                .map(|(_, below)| below);
            let below_start = below_start.filter(|below| !start.is_empty() && !below.is_empty());
            for piece in pieces.chain([glob]).chain(below_start).map(anchored) {
                let anywhere = format!("**/{}", piece.trim_start_matches("**/"));
                globs.push(format!("{anywhere}/**"));
                globs.push(anywhere);
            }
        }
        Some(Self {
            wanted: Some(set_of(&globs, true).ok()?),
            unwanted: self.unwanted.clone(),
            pattern: self.pattern.clone(),
        })
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        let is_wanted = match &self.wanted {
            Some(wanted) => is_in(wanted, path),
            None => true,
        };
        is_wanted && !is_in(&self.unwanted, path)
    }
}

fn is_in(globs: &GlobSet, path: &Path) -> bool {
    if globs.is_empty() {
        return false;
    }
    if globs.is_match(path) {
        return true;
    }
    let Some(text) = path.to_str().filter(|text| !text.is_ascii()) else {
        return false;
    };
    let plain = look_alikes::plain(text);
    // globset's `?` takes one byte, and not one character.
    globs.is_match(&*plain) || globs.is_match(plain.replace(|it: char| !it.is_ascii(), "\u{7f}"))
}

/// One of the globs of a pattern.
struct Glob<'a> {
    /// Without its `!`.
    text: &'a str,
    is_inverted: bool,
}

/// The whole pattern is one of the globs too, since a name can hold a comma.
fn globs_in(pattern: &str) -> Vec<Glob<'_>> {
    let pieces = split_at_commas(pattern);
    let is_inverted = |glob: &&str| glob.starts_with('!');
    // In `!*.md,*.txt`, the one sign is meant for all.
    let inverts_all = is_inverted(&pattern) && !pieces.iter().skip(1).any(is_inverted);
    let all = pieces.into_iter().chain([pattern]);
    all.map(|glob| Glob {
        text: glob.strip_prefix('!').unwrap_or(glob),
        is_inverted: inverts_all || is_inverted(&glob),
    })
    .collect()
}

/// A comma that is escaped, or within brackets or braces, separates nothing.
fn split_at_commas(pattern: &str) -> Vec<&str> {
    let mut depth = 0_usize;
    let mut is_escaped = false;
    let is_separator = |character: char| {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            ',' => return depth == 0,
            _ => {}
        }
        false
    };
    let pieces = pattern.split(is_separator).map(str::trim);
    pieces.filter(|piece| !piece.is_empty()).collect()
}

/// The glob as it is matched against a whole path from the start of the walk.
fn anchored(glob: &str) -> String {
    let glob = if !glob.contains('/') {
        format!("**/{glob}")
    } else if glob.ends_with('/') {
        format!("{glob}**")
    } else {
        glob.to_owned()
    };
    glob.trim_start_matches("./")
        .trim_start_matches('/')
        .to_owned()
}

/// A glob is sound if any reading of it is.
fn set_of(globs: &[String], ignores_case: bool) -> Result<GlobSet, globset::Error> {
    let build = |reading: &str| {
        GlobBuilder::new(reading)
            .literal_separator(true)
            .case_insensitive(ignores_case)
            .build()
    };
    let mut built = Vec::new();
    for glob in globs {
        let built_before = built.len();
        built.extend(
            readings_of(glob)
                .iter()
                .filter_map(|reading| build(reading).ok()),
        );
        if built.len() == built_before {
            // The error to report is that of the glob as it was typed.
            build(glob)?;
        }
    }
    GlobSet::new(built)
}

/// What a glob may mean: its brackets and braces as syntax or as themselves, and each of those
/// with look-alike characters made plain.
fn readings_of(glob: &str) -> Vec<Cow<'_, str>> {
    let mut readings = vec![Cow::from(glob)];
    let literal_brackets = with_literal_brackets(glob);
    if glob.contains('{') && glob.contains('}') {
        let literal_double_braces = literal_brackets
            .replace("{{", "\\{\\{")
            .replace("}}", "\\}\\}");
        readings.push(literal_double_braces.into());
        readings.push(escaped(glob, &['{', '}', '[', ']']).into());
    }
    readings.push(literal_brackets.into());
    let plain: Vec<_> = readings
        .iter()
        .map(|reading| Cow::Owned(look_alikes::plain(reading).into_owned()))
        .collect();
    readings.extend(plain);
    readings.sort();
    readings.dedup();
    readings
}

fn escaped(text: &str, special: &[char]) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if special.contains(&character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Each `[…]` matches as a class or as itself, so that `app/[lang]/*.[jt]s` finds what it means.
fn with_literal_brackets(glob: &str) -> String {
    let mut reading = String::new();
    let mut rest = glob;
    while let Some((before, brackets, after)) = first_brackets(rest) {
        let literal = escaped(brackets, &['[', ']', '{', '}', ',']);
        let is_class = !before.ends_with('\\') && GlobBuilder::new(brackets).build().is_ok();
        reading += before.trim_end_matches('\\');
        let members = &brackets[1..brackets.len() - 1];
        if !members.is_ascii() && members.chars().all(char::is_alphanumeric) {
            // globset's classes take one byte, and not one character.
            let each: String = members.nfc().map(|member| format!("{member},")).collect();
            reading += &format!("{{{each}{literal}}}");
        } else if is_class && brackets.matches('[').count() == 1 {
            reading += &format!("{{{brackets},{literal}}}");
        } else {
            reading += &literal;
        }
        rest = after;
    }
    reading + rest
}

/// Splits the text before and after its first pair of brackets. `[[...slug]]` is one pair.
fn first_brackets(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_at(text.find('[')?);
    let after = rest[rest.find(']')?..].trim_start_matches(']');
    Some((before, &rest[..rest.len() - after.len()], after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_what_it_means_and_no_more() {
        for (pattern, matching, other) in [
            (
                "app/[lang]/page.tsx",
                "app/[lang]/page.tsx",
                "app/lang/page.tsx",
            ),
            ("app/[lang]/*.[jt]s", "app/[lang]/a.ts", "app/[lang]/a.cs"),
            ("[user-id].vue", "pages/[user-id].vue", "pages/u.vue"),
            ("[[...slug]]/*", "[[...slug]]/page.tsx", "s/page.tsx"),
            ("[ab].txt", "b.txt", "c.txt"),
            ("[日月].txt", "月.txt", "火.txt"),
            ("x2.txt", "x２.txt", "x².txt"),
            ("\\[x\\].txt", "[x].txt", "x.txt"),
            ("*.ts,*.tsx", "src/a.tsx", "src/a.js"),
            ("*.ts, *.{md,txt}", "a.txt", "a.js"),
            ("*.ts,!*.test.ts", "a.ts", "a.test.ts"),
            ("!*.md,*.txt", "a.rs", "a.txt"),
            ("Smith, J.pdf", "cv/Smith, J.pdf", "Smith.pdf"),
            ("{{name}}/*.{py,md}", "{{name}}/a.py", "other/a.py"),
            ("{a,b}.txt", "{a,b}.txt", "c.txt"),
            (
                "* 9.41 PM.png",
                "Shot 9.41\u{202f}PM.png",
                "Shot 9.41PM.png",
            ),
            ("caf\u{e9}*", "cafe\u{301}.txt", "cafe.txt"),
            ("cafe\u{301}*", "caf\u{e9}.txt", "cafe.txt"),
            ("r?sum?.txt", "r\u{e9}sume\u{301}.txt", "r\u{e9}sum.txt"),
            ("Ann's *", "Ann’s notes", "Anns notes"),
            ("a(1).txt", "a（1）.txt", "a1.txt"),
        ] {
            let glob = PathGlob::new("glob", pattern).unwrap();
            assert!(
                glob.matches(matching.as_ref()),
                "{pattern} misses {matching}"
            );
            assert!(!glob.matches(other.as_ref()), "{pattern} matches {other}");
        }
    }
}
