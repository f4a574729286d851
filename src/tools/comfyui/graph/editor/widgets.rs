//! Telling which of a node's saved values belongs to which input.

use serde_json::{Map, Value};

use super::super::schemas::Declared;
use super::super::seeds::Control;
use crate::contract::json::items_of;

/// A 3D viewer with a file of its own starts with buttons to upload and to clear it.
const VIEWER_BUTTONS: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Widget<'a> {
    pub name: String,
    pub kind: &'a str,
    pub value: &'a Value,
    pub options: &'a Value,
    pub control: Control,
    /// A subgraph shows this very widget on its outside.
    pub is_promoted: bool,
}

/// An input that can take a link. A bypassed node passes on what one of its slots gets.
pub(super) struct Slot<'a> {
    pub name: String,
    pub kind: &'a str,
}

/// What the editor makes of a node's declared inputs.
pub(super) struct NodeInputs<'a> {
    pub widgets: Vec<Widget<'a>>,
    /// Those that take only a link come first.
    pub slots: Vec<Slot<'a>>,
}

/// How many positions the editor's own controls take after the value, such as `randomize`.
fn controls(input: &Declared<'_>) -> usize {
    let has_control = match input.options.get("control_after_generate") {
        Some(_) => input.is("control_after_generate"),
        // The whole name counts, so a seed under a dynamic choice has none.
        None => input.widget_kind() == "INT" && matches!(&*input.name, "seed" | "noise_seed"),
    };
    if !has_control {
        return 0;
    }
    match input.widget_kind() {
        // The mode, and a filter.
        "COMBO" => 2,
        _ => 1,
    }
}

/// A kind that is not known here is an extension's, and takes one position.
fn own_positions(input: &Declared<'_>) -> usize {
    input.known_kind().map_or(1, |kind| kind.positions)
}

/// Old files keep an unused position for each input that takes only a link.
fn without_fillers<'a>(saved: &'a [Value], declared: &[Declared<'_>]) -> Vec<&'a Value> {
    let mut is_filler = Vec::new();
    for input in declared {
        if input.is_widget() {
            is_filler.extend(vec![false; own_positions(input) + controls(input)]);
        } else if input.is("forceInput") {
            is_filler.push(true);
        }
    }
    if is_filler.len() != saved.len() {
        return saved.iter().collect();
    }
    let kept = saved
        .iter()
        .zip(is_filler)
        .filter(|(_, is_filler)| !is_filler);
    kept.map(|(value, _)| value).collect()
}

/// Hands out a node's saved values, widget by widget.
struct SavedValues<'a> {
    /// Newer files have these too, and they then count in place of the positions.
    named: Option<&'a Map<String, Value>>,
    positional: std::vec::IntoIter<&'a Value>,
}

impl<'a> SavedValues<'a> {
    fn take(&mut self, count: usize) -> Option<&'a Value> {
        let taken: Vec<_> = self.positional.by_ref().take(count).collect();
        taken.first().copied()
    }

    fn widget(&mut self, input: &Declared<'a>) -> Widget<'a> {
        let mut value = self.take(own_positions(input));
        let mut mode = self.take(controls(input));
        if let Some(named) = self.named {
            if own_positions(input) > 0 {
                value = named.get(&input.name);
            }
            mode = mode.or(named.get("control_after_generate"));
        }
        let control = if controls(input) == 0 {
            Control::Fixed
        } else {
            let mode = mode.or(input.options.get("control_after_generate"));
            mode.map_or(Control::Randomize, Control::of)
        };
        // A list of choices takes its first one in place of a null.
        let value = value.filter(|value| !value.is_null() || input.choices.is_empty());
        Widget {
            name: input.name.clone(),
            kind: input.widget_kind(),
            value: value.unwrap_or(input.default()),
            options: input.options,
            control,
            is_promoted: false,
        }
    }
}

/// An extension can bring a kind of widget of its own, which only the saved node tells of.
fn is_widget_of(node: &Value, input: &Declared<'_>) -> bool {
    let is_saved_as_widget =
        |saved: &Value| saved["name"] == input.name && saved["widget"].is_object();
    input.is_widget()
        || (!input.is("forceInput") && items_of(&node["inputs"]).iter().any(is_saved_as_widget))
}

pub(super) fn read<'a>(node: &'a Value, mut pending: Vec<Declared<'a>>) -> NodeInputs<'a> {
    let named = node["widgets_values_named"].as_object();
    let mut saved = SavedValues {
        named: named.or(node["widgets_values"].as_object()),
        positional: without_fillers(items_of(&node["widgets_values"]), &pending).into_iter(),
    };
    let has_model_file = pending
        .iter()
        .any(|input| input.name == "model_file" && input.is_widget());
    let mut has_upload_button = false;
    let mut widgets = Vec::new();
    let mut slots = Vec::new();
    let mut widget_slots = Vec::new();
    pending.reverse();
    while let Some(input) = pending.pop() {
        if !is_widget_of(node, &input) {
            let kind = match input.kind {
                "COMFY_AUTOGROW_V3" => continue,
                "COMFY_MATCHTYPE_V3" => "*",
                kind => kind,
            };
            slots.push(Slot {
                name: input.name,
                kind,
            });
            continue;
        }
        if input.widget_kind() == "LOAD_3D" && has_model_file {
            saved.take(VIEWER_BUTTONS);
        }
        // The upload button comes after all of the required inputs.
        if input.is_optional && has_upload_button {
            saved.take(1);
            has_upload_button = false;
        }
        if !input.is_optional && input.is_file_choice() {
            has_upload_button = true;
        }
        let widget = saved.widget(&input);
        pending.extend(input.brought_by(widget.value).into_iter().rev());
        if !input.is("socketless") {
            widget_slots.push(Slot {
                name: input.name.clone(),
                kind: input.kind,
            });
        }
        if input.known_kind().is_none_or(|kind| kind.blank.is_some()) {
            widgets.push(widget);
        }
    }
    slots.extend(widget_slots);
    NodeInputs { widgets, slots }
}

/// The options that a person has typed into a `CustomCombo`. They follow its choice and an index.
pub(super) fn custom_options(node: &Value) -> Vec<Value> {
    let options: Vec<_> = match node["widgets_values_named"].as_object() {
        Some(named) => (1..)
            .map_while(|number| named.get(&format!("option{number}")))
            .collect(),
        None => items_of(&node["widgets_values"]).iter().skip(1).collect(),
    };
    options
        .into_iter()
        .filter(|option| option.is_string() && *option != "")
        .cloned()
        .collect()
}
