//! Jupyter notebooks: each cell, with what it printed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::job::Result;
use super::output::Output;
use super::{Failure, Part};

#[derive(Deserialize)]
struct Notebook {
    cells: Vec<Cell>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct Cell {
    cell_type: String,
    #[serde(default)]
    source: Value,
    #[serde(default)]
    outputs: Vec<CellOutput>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CellOutput {
    /// Of a stream.
    text: Value,
    /// Of a result, by media type.
    data: BTreeMap<String, Value>,
    /// Of an error.
    traceback: Vec<String>,
    ename: String,
    evalue: String,
}

pub(super) fn convert(bytes: &[u8], output: &mut Output<'_>) -> Result<()> {
    let (json, ..) = encoding_rs::UTF_8.decode(bytes);
    let notebook: Notebook = serde_json::from_str(&json).map_err(|error| {
        Failure::damaged(format_args!("it is no notebook of version 4: {error}"))
    })?;
    let metadata = &notebook.metadata;
    let language = metadata["language_info"]["name"]
        .as_str()
        .or(metadata["kernelspec"]["language"].as_str())
        .unwrap_or_default();
    for (cell, number) in notebook.cells.iter().zip(1..) {
        output.block(&format!("<!-- Cell {number} -->"))?;
        let source = joined(&cell.source);
        match cell.cell_type.as_str() {
            "markdown" => output.block(&super::html::without_inline_data(&source))?,
            "code" => output.block(&fenced(language, &source))?,
            _ => output.block(&fenced("", &source))?,
        }
        for printed in &cell.outputs {
            output.block(&printed.markdown())?;
        }
    }
    output.end_part(Part {
        has_text: !notebook.cells.is_empty(),
        ..Part::default()
    });
    Ok(())
}

impl CellOutput {
    fn markdown(&self) -> String {
        static COLOURS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("\x1b\\[[0-9;?]*[a-zA-Z]").expect("the pattern is valid"));
        if let Some(markdown) = self.data.get("text/markdown") {
            return joined(markdown);
        }
        let picture = self.data.keys().find(|kind| kind.starts_with("image/"));
        let text = if let Some(kind) = picture {
            format!("[a picture, {kind}]")
        } else if let Some(plain) = self.data.get("text/plain") {
            joined(plain)
        } else if let Some(kind) = self.data.keys().next() {
            format!("[{kind}]")
        } else if !self.traceback.is_empty() {
            self.traceback.join("\n")
        } else if !self.ename.is_empty() {
            format!("{}: {}", self.ename, self.evalue)
        } else {
            joined(&self.text)
        };
        fenced("output", &COLOURS.replace_all(&text, ""))
    }
}

/// A notebook's text is one string, or a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        text => text.as_str().unwrap_or_default().to_owned(),
    }
}

fn fenced(language: &str, text: &str) -> String {
    if text.trim().is_empty() {
        return String::new();
    }
    let longest_run = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or_default().max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}
