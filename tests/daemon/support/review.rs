//! Reading a whole review, and checking it against the trees that it lies between.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Booth, Tree, Value};

pub struct Review {
    pub summary: Value,
    pub files: Vec<Value>,
}

impl Review {
    #[track_caller]
    pub fn of(booth: &Booth, query: &str) -> Self {
        let read = |cursor: &str| {
            let path = format!("/v1/changes?{query}&cursor={cursor}");
            booth.operator.get(&path).body()
        };
        let mut page = read("");
        let summary = page["summary"].take();
        let mut files = Vec::new();
        loop {
            files.extend(page["files"].as_array().unwrap().clone());
            match page["next"].as_str() {
                Some(next) => page = read(next),
                None => return Self { summary, files },
            }
        }
    }

    /// Each file as `change path`.
    pub fn listed(&self) -> Vec<String> {
        let row = |file: &Value| format!("{} {}", text(file, "change"), text(file, "path"));
        self.files.iter().map(row).collect()
    }

    #[track_caller]
    pub fn file(&self, path: &str) -> &Value {
        self.find(path.as_ref())
            .unwrap_or_else(|| panic!("{path} is not in {:?}", self.listed()))
    }

    fn find(&self, path: &Path) -> Option<&Value> {
        self.files.iter().find(|file| path == text(file, "path"))
    }

    /// Where a path was before it or its folders were moved.
    fn origin(&self, path: &Path) -> PathBuf {
        let moved = path.ancestors().find_map(|place| {
            let from = self.find(place)?["from"].as_str()?;
            let below = path.strip_prefix(place).unwrap();
            Some(Path::new(from).iter().chain(below).collect())
        });
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// What a listed path may be compared with: its own origin, or what it took the place of.
    fn sources(&self, path: &Path) -> [PathBuf; 3] {
        let folder = self.origin(path.parent().unwrap());
        [
            self.origin(path),
            folder.join(path.file_name().unwrap()),
            path.to_owned(),
        ]
    }

    /// Each file of `after` must come from one of `before` by its diff, and no file may go unmentioned.
    #[track_caller]
    pub fn assert_leads(&self, before: &Tree, after: &Tree) {
        let context = format!("{:#?}", self.files);
        let mut mentioned = BTreeSet::new();
        for (path, new) in regular_files(after) {
            let origin = self.origin(path);
            // It may have come with its folder to where another was deleted.
            let Some(file) = self.find(path).filter(|file| file["change"] != "deleted") else {
                assert_eq!(
                    before.get(&origin),
                    after.get(path),
                    "{path:?} in {context}"
                );
                mentioned.insert(origin);
                continue;
            };
            let mut sources = Vec::new();
            if file["change"] != "created" {
                sources = self.sources(path).to_vec();
            }
            if let Some(diff) = file["diff"].as_str() {
                let old = played_backwards(diff, new);
                let is_source = |source| before.get(source).is_some_and(|(_, bytes)| *bytes == old);
                assert!(
                    old.is_empty() || sources.iter().any(is_source),
                    "{path:?} in {context}"
                );
            } else {
                let is_equal = |source| before.get(source).is_some_and(|(_, bytes)| bytes == new);
                assert!(
                    sources.iter().any(is_equal) || has_no_text(file),
                    "{path:?} in {context}"
                );
            }
            mentioned.extend(sources);
        }
        for (path, old) in regular_files(before) {
            let gone = self
                .files
                .iter()
                .find(|file| path == text(file, "path") && file["change"] == "deleted");
            match gone.map(|file| (file, file["diff"].as_str())) {
                Some((_, Some(diff))) => assert_eq!(played_backwards(diff, b""), old, "{context}"),
                Some((file, None)) => assert!(has_no_text(file), "{context}"),
                None => {
                    let became_other_kind = |file: &Value| {
                        let sources = self.sources(text(file, "path").as_ref());
                        sources.iter().any(|source| source == path)
                            && file["notes"].to_string().contains("It was a file")
                    };
                    let is_known =
                        mentioned.contains(path) || self.files.iter().any(became_other_kind);
                    assert!(is_known, "{path:?} in {context}");
                }
            }
        }
    }
}

fn text<'a>(file: &'a Value, field: &str) -> &'a str {
    file[field].as_str().unwrap()
}

fn has_no_text(file: &Value) -> bool {
    let notes = file["notes"].to_string();
    notes.contains("is not text") || notes.contains("is empty")
}

fn regular_files(tree: &Tree) -> impl Iterator<Item = (&Path, &[u8])> {
    let files = tree
        .iter()
        .filter(|(_, (mode, _))| mode & 0o170_000 == 0o100_000);
    files.map(|(path, (_, bytes))| (path.as_path(), &bytes[..]))
}

/// The old text. It checks that the diff's new side is `new`.
fn played_backwards(diff: &str, new: &[u8]) -> Vec<u8> {
    let new: Vec<_> = str::from_utf8(new).unwrap().split_inclusive('\n').collect();
    let mut old = String::new();
    let mut next = 0;
    let mut lines = diff.split_inclusive('\n').skip(2).peekable();
    while let Some(mut line) = lines.next() {
        if lines
            .next_if(|following| following.starts_with('\\'))
            .is_some()
        {
            line = line.strip_suffix('\n').unwrap();
        }
        let (sign, contents) = line.split_at(1);
        if sign == "@" {
            let (_, place) = line.split_once('+').unwrap();
            let start: usize = place.split([',', ' ']).next().unwrap().parse().unwrap();
            old.extend(new[next..start.saturating_sub(1)].iter().copied());
            next = start.saturating_sub(1);
            continue;
        }
        if sign != "-" {
            assert_eq!(new[next], contents, "{diff}");
            next += 1;
        }
        if sign != "+" {
            old += contents;
        }
    }
    old.extend(new[next..].iter().copied());
    old.into_bytes()
}
