//! Why a document could not be read, in words that a model can act on.

use super::Documents;
use crate::contract::{ErrorCode, ToolError, WorkspacePath, text};
use crate::documents::Failure;
use crate::tools::text::not_text;

/// What was to be read.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    File(&'a WorkspacePath),
    /// The body of a server's answer.
    Answer,
}

impl Subject<'_> {
    /// For the start of a sentence.
    pub(super) fn name(self) -> String {
        match self {
            Self::File(path) => path.quoted(),
            Self::Answer => "The answer".to_owned(),
        }
    }

    /// How to see this page of a PDF.
    pub(super) fn way_to_picture(self, page: usize) -> String {
        match self {
            Self::File(_) => {
                format!("To see one as a picture, ask for it alone: pages \"{page}\".")
            }
            Self::Answer => format!(
                "To see one as a picture, download the file with save_to, \
                 and call read_file with pages \"{page}\"."
            ),
        }
    }
}

impl Documents {
    pub(crate) fn explain(&self, subject: Subject<'_>, failure: Failure) -> ToolError {
        let name = subject.name();
        let settings = self.settings;
        let otherwise = match subject {
            Subject::File(_) => "Split it or read it with a command",
            Subject::Answer => "Download it with save_to",
        };
        let cause_of = |cause: &str| text::visible_line(&text::shortened(cause, 200));
        match (failure, subject) {
            (Failure::NotADocument, Subject::File(path)) => {
                not_text(path, encoding_rs::UTF_8, true)
            }
            (Failure::NotADocument, Subject::Answer) => {
                ErrorCode::NotText.with(format!("{name} is binary. {otherwise}."))
            }
            (Failure::Password, _) => ErrorCode::NotText.with(format!(
                "{name} is protected by a password. Ask the user for a copy without one."
            )),
            (Failure::Damaged(cause), _) => ErrorCode::NotText.with(format!(
                "{name} is damaged or incomplete ({}). Ask the user for another copy.",
                cause_of(&cause)
            )),
            (Failure::TooComplex(cause), _) => ErrorCode::TooLarge.with(format!(
                "{name} is beyond what can be converted: {}. {otherwise}.",
                cause_of(&cause)
            )),
            (Failure::OutOfMemory, _) => ErrorCode::TooLarge.with(format!(
                "{name} needs over {} MB of memory to convert (documents.max_memory_mb). \
                 {otherwise}.",
                settings.max_memory_mb
            )),
            (Failure::TooMuchText, _) => ErrorCode::TooLarge.with(format!(
                "{name} has over {} MB of text (documents.max_text_mb). {otherwise}.",
                settings.max_text_mb
            )),
            (Failure::OutOfTime, Subject::File(_)) => ErrorCode::Timeout.with(format!(
                "{name} could not be converted within {} s (documents.timeout_secs). {otherwise}.",
                settings.timeout_secs
            )),
            (Failure::OutOfTime, Subject::Answer) => ErrorCode::Timeout.with(format!(
                "{name} could not be converted within web.timeout_secs. {otherwise}."
            )),
            (Failure::System(cause), _) => ErrorCode::Unavailable.with(format!(
                "{name} could not be converted: {}. Tell the operator.",
                cause_of(&cause)
            )),
        }
    }
}
