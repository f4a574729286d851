//! `read_file` on a document.

use std::sync::Arc;

use super::{Input, Output, ReadFile};
use crate::contract::{Call, ErrorCode, Result, WorkspacePath, blocking, json};
use crate::documents::{Format, Signature};
use crate::sandbox::files::OpenFile;
use crate::tools::documents::{Choice, Selection, Subject};
use crate::tools::text::Lines;

const MAX_PICTURES: usize = 4;

impl ReadFile {
    pub(super) async fn read_document(
        &self,
        call: &Call,
        path: WorkspacePath,
        input: Input,
        open: OpenFile,
        signature: Signature,
    ) -> Result<Output> {
        let Self {
            workspace,
            documents,
        } = self;
        let (choice, cursor) = match input.cursor().and_then(Choice::in_cursor) {
            Some((choice, rest)) => (choice, Some(rest.to_owned())),
            None => (input.choice()?, input.cursor().map(str::to_owned)),
        };
        let document = documents.of_file(call, &path, &open, signature).await?;
        let selection = Selection::new(&document.contents, &choice, Subject::File(&path))?;
        let mut pictures = match cursor {
            Some(_) => Vec::new(),
            None if input.as_image => {
                check_can_be_drawn(document.contents.format, &path)?;
                selection.parts().map(|(number, _)| number).collect()
            }
            None if choice == Choice::Whole => Vec::new(),
            None => selection.flawed_pages(),
        };
        if pictures.is_empty() {
            selection.check_has_text()?;
        }

        let mut output = Output::about(&path, &open);
        let (overview, notes) = selection.overview(call.output_budget());
        output.overview = overview;
        for note in &notes {
            output.add_note(note);
        }
        let undrawn = if pictures.is_empty() {
            selection.flawed_pages()
        } else {
            pictures.split_off(pictures.len().min(MAX_PICTURES))
        };
        if !pictures.is_empty() && !undrawn.is_empty() {
            output.add_note(&format!(
                "A reply has at most {MAX_PICTURES} pages as pictures."
            ));
        }
        if let Some(page) = undrawn.first() {
            output.add_note(&selection.way_to_picture(*page));
        }
        // Media may lie beyond the reply's cap.
        let budget = call.output_budget().saturating_sub(json::len(&output));
        let budget = budget.max(call.output_budget() / 4);
        for page in pictures {
            let jpeg = documents.picture(call, &path, &open, page).await?;
            let picture = workspace.publish_page(call, &path, page, jpeg).await?;
            output.media.push(picture);
        }

        let spans = selection.spans();
        let prefix = selection.cursor_prefix();
        let document = Arc::clone(&document);
        let cancel = call.cancel.clone();
        // Finding a line can mean reading all the Markdown.
        blocking(move || {
            let lines = Lines::of_spans(&document.markdown, &spans, &path, &cancel);
            output.add_lines(&lines, &input, cursor.as_deref(), budget)?;
            output.next_cursor = output.next_cursor.map(|cursor| prefix + &cursor);
            Ok(output)
        })
        .await
    }
}

fn check_can_be_drawn(format: Format, path: &WorkspacePath) -> Result<()> {
    if format != Format::Pdf {
        return Err(ErrorCode::InvalidArguments.with(format!(
            "{} is no PDF, so its pages cannot be drawn. Leave as_image out.",
            path.quoted()
        )));
    }
    Ok(())
}
