//! From the editor's format to the nodes that the server runs.

mod layout;
mod links;
mod pointers;
mod sheets;
mod widgets;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::layout::{Layout, Placed};
use self::links::Feed;
use self::pointers::Pointers;
use self::widgets::Widget;
use super::seeds::Control;
use super::text::Expansion;
use super::widget_kinds::{as_literal, as_sent};
use super::{Graph, Input, Node, Schemas, invalid};
use crate::contract::json::items_of;
use crate::contract::{Result, json, text};

/// A subgraph repeats its values for each use, so a small file can stand for a huge graph.
const MAX_VALUE_BYTES: usize = 64 << 20;

pub(super) fn classes_in(workflow: &Value) -> BTreeSet<String> {
    let nodes = sheets::graphs_in(workflow)
        .into_iter()
        .flat_map(|graph| items_of(&graph["nodes"]));
    nodes
        .filter_map(|node| node["type"].as_str())
        .map(str::to_owned)
        .collect()
}

pub(super) fn convert(workflow: &Value, schemas: &Schemas) -> Result<Graph> {
    let sheets = sheets::read(workflow)?;
    let layout = Layout::of(&sheets, schemas)?;
    let pointers = Pointers::of(workflow);
    let mut nodes = BTreeMap::new();
    let mut bytes = 0;
    for placed in layout.nodes.iter().filter(|placed| placed.runs()) {
        let node = convert_node(&layout, &pointers, placed)?;
        bytes += json::len(&node);
        if bytes > MAX_VALUE_BYTES {
            return Err(invalid(
                "The workflow holds over 64 MB of values once its subgraphs are unfolded. Use a \
                 smaller one.",
            ));
        }
        nodes.insert(placed.id.clone(), node);
    }
    if nodes.is_empty() {
        return Err(invalid(
            "The workflow has no node that runs. Ask the user to check it in the editor.",
        ));
    }
    Ok(Graph(nodes))
}

fn convert_node(layout: &Layout<'_>, pointers: &Pointers, placed: &Placed<'_>) -> Result<Node> {
    let label = |saved: &Value| Some(text::prefix(saved.as_str()?, 200).to_owned());
    let properties = &placed.saved["properties"];
    let is_custom_combo = placed.class == "CustomCombo";
    Ok(Node {
        class: placed.class.to_owned(),
        title: label(&placed.saved["title"]),
        alias: label(&properties["Node name for S&R"]),
        package: label(&properties["cnr_id"]).or_else(|| label(&properties["aux_id"])),
        custom_options: is_custom_combo.then(|| widgets::custom_options(placed.saved)),
        inputs: inputs(layout, pointers, placed)?,
    })
}

/// Each widget's value, unless a link gives something else.
fn inputs(
    layout: &Layout<'_>,
    pointers: &Pointers,
    node: &Placed<'_>,
) -> Result<BTreeMap<String, Input>> {
    let mut inputs = BTreeMap::new();
    for widget in &node.widgets {
        inputs.insert(widget.name.clone(), widget_input(widget, pointers));
    }
    let saved_inputs = items_of(&node.saved["inputs"]).iter();
    for name in saved_inputs.filter_map(|input| input["name"].as_str()) {
        let Some(feed) = layout.feed(node, name)? else {
            continue;
        };
        if node.widget(name).is_some_and(|widget| widget.is_promoted) {
            continue;
        }
        let input = inputs.entry(name.to_owned()).or_default();
        *input = fed_input(feed, input, pointers);
    }
    Ok(inputs)
}

fn widget_input(widget: &Widget<'_>, pointers: &Pointers) -> Input {
    let expansion = if widget.is_promoted {
        None
    } else if widget.options["dynamicPrompts"] == true {
        Some(Expansion::Choices)
    } else if widget.name == "filename_prefix" {
        Some(Expansion::Placeholders)
    } else {
        None
    };
    // The editor passes a promoted widget through an input of the subgraph, which knows no kinds.
    let value = if widget.is_promoted {
        as_literal(widget.value)
    } else {
        as_sent(widget.kind, widget.value)
    };
    Input {
        value,
        expansion,
        control: widget.control,
        is_promoted: widget.is_promoted,
        saved_at: pointers.to(widget.value),
        is_set: false,
    }
}

/// `unfed` is what the input would be with no link.
fn fed_input(feed: Feed<'_>, unfed: &Input, pointers: &Pointers) -> Input {
    match feed {
        Feed::Link { from, slot } => Input {
            value: json!([from, slot]),
            ..Input::default()
        },
        Feed::Promoted(value) => Input {
            value: as_literal(value),
            expansion: None,
            is_promoted: true,
            saved_at: pointers.to(value),
            ..*unfed
        },
        Feed::Primitive { node, is_outside } => {
            let expansion = if node["properties"]["Run widget replace on values"] == true {
                Some(Expansion::Placeholders)
            } else if is_outside {
                None
            } else {
                unfed.expansion
            };
            let values = &node["widgets_values"];
            Input {
                value: as_literal(&values[0]),
                expansion,
                control: Control::of(&values[1]),
                is_promoted: is_outside,
                saved_at: pointers.to(&values[0]),
                is_set: false,
            }
        }
    }
}
