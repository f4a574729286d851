//! Searching what a command has printed for the words of known errors.

/// What a command has printed, for finding words in.
pub(super) struct Printed<'a> {
    pub original: &'a str,
    lower: String,
}

impl<'a> Printed<'a> {
    pub(super) fn new(original: &'a str) -> Self {
        Self {
            original,
            lower: original.to_lowercase(),
        }
    }

    /// Whether it has one of these lower-case phrases. Only whole words count, so that `enotfound`
    /// is not found in `FileNotFoundError`.
    pub(super) fn says(&self, phrases: &[&str]) -> bool {
        let is_word = |character: char| character.is_alphanumeric();
        phrases.iter().any(|phrase| {
            self.lower.match_indices(phrase).any(|(start, _)| {
                let joins_before =
                    phrase.starts_with(is_word) && self.lower[..start].ends_with(is_word);
                let joins_after = phrase.ends_with(is_word)
                    && self.lower[start + phrase.len()..].starts_with(is_word);
                !joins_before && !joins_after
            })
        })
    }

    pub(super) fn lines_that_say(&self, phrases: &[&str]) -> Vec<&'a str> {
        let lines = self.original.lines();
        lines
            .filter(|line| Printed::new(line).says(phrases))
            .collect()
    }
}
