//! Telling which of a node's saved values belongs to which input.

use serde_json::Value;

use super::super::schemas::Declared;
use super::items;

#[derive(Clone, Debug)]
pub(super) struct Widget<'a> {
    pub name: String,
    pub value: &'a Value,
    pub options: &'a Value,
    pub randomizes: bool,
    /// A subgraph shows this very widget on its outside.
    pub is_promoted: bool,
}

/// An input's name and type. A bypassed node passes on what one of these gets.
pub(super) type Slot<'a> = (String, &'a str);

/// How many positions the editor's own controls take after the value, such as `randomize`.
fn controls(input: &Declared<'_>) -> usize {
    let is_flagged = input
        .options
        .get("control_after_generate")
        .map_or(input.is_seed(), |_| input.is("control_after_generate"));
    usize::from(is_flagged) * if input.widget_kind() == "COMBO" { 2 } else { 1 }
}

/// Old files keep an unused position for each input that takes only a link.
fn without_fillers<'a>(saved: &'a [Value], declared: &[Declared<'_>]) -> Vec<&'a Value> {
    let kept = declared
        .iter()
        .filter(|input| input.is_widget() || input.is("forceInput"));
    let is_filler: Vec<_> = kept
        .flat_map(|input| {
            if input.is_widget() {
                vec![false; 1 + controls(input)]
            } else {
                vec![true]
            }
        })
        .collect();
    saved
        .iter()
        .enumerate()
        .filter(|(index, _)| is_filler.len() != saved.len() || !is_filler[*index])
        .map(|(_, value)| value)
        .collect()
}

pub(super) fn read<'a>(
    node: &'a Value,
    mut ahead: Vec<Declared<'a>>,
) -> (Vec<Widget<'a>>, Vec<Slot<'a>>) {
    let named = node["widgets_values_named"]
        .as_object()
        .or(node["widgets_values"].as_object());
    let mut positional = without_fillers(items(&node["widgets_values"]), &ahead).into_iter();
    let (mut widgets, mut sockets, mut widget_slots) = (Vec::new(), Vec::new(), Vec::new());
    ahead.reverse();
    while let Some(input) = ahead.pop() {
        // An extension can bring a kind of widget of its own, which only the saved node tells of.
        let is_saved_widget = || {
            items(&node["inputs"])
                .iter()
                .any(|saved| saved["name"] == input.name && saved["widget"].is_object())
        };
        if !input.is_widget() && (input.is("forceInput") || !is_saved_widget()) {
            match input.kind {
                "COMFY_AUTOGROW_V3" => {}
                "COMFY_MATCHTYPE_V3" => sockets.push((input.name, "*")),
                kind => sockets.push((input.name, kind)),
            }
            continue;
        }
        let (by_position, mode) = (
            positional.next(),
            positional
                .by_ref()
                .take(controls(&input))
                .collect::<Vec<_>>()
                .first()
                .copied(),
        );
        let (value, mode) = match named {
            Some(named) => (
                named.get(&input.name),
                named
                    .get("control_after_generate")
                    .or(mode)
                    .filter(|_| controls(&input) > 0),
            ),
            None => (by_position, mode),
        };
        let value = value
            .filter(|value| !value.is_null() || input.choices.is_empty())
            .unwrap_or(input.default());
        ahead.extend(input.brought_by(value).into_iter().rev());
        widget_slots.extend((!input.is("socketless")).then(|| (input.name.clone(), input.kind)));
        let randomizes = mode.is_some_and(|mode| mode == "randomize");
        widgets.push(Widget {
            name: input.name,
            value,
            options: input.options,
            randomizes,
            is_promoted: false,
        });
    }
    (widgets, [sockets, widget_slots].concat())
}
