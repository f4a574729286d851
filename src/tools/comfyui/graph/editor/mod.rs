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
use super::seeds::Control;
use super::text::Expansion;
use super::widget_kinds::{as_literal, as_sent};
use super::{Graph, Input, Node, Schemas, invalid};
use crate::contract::json::items_of;
use crate::contract::{Result, json};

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
    let (mut nodes, mut bytes) = (BTreeMap::new(), 0);
    for placed in layout.nodes.iter().filter(|placed| placed.runs()) {
        let label = |text: &Value| {
            text.as_str()
                .map(|text| crate::contract::text::prefix(text, 200).to_owned())
        };
        let properties = &placed.saved["properties"];
        let node = Node {
            class: placed.class.to_owned(),
            title: label(&placed.saved["title"]),
            alias: label(&properties["Node name for S&R"]),
            package: label(&properties["cnr_id"]).or_else(|| label(&properties["aux_id"])),
            custom_options: (placed.class == "CustomCombo")
                .then(|| widgets::custom_options(placed.saved)),
            inputs: inputs(&layout, &pointers, placed)?,
        };
        bytes += json::len(&node);
        if bytes > MAX_VALUE_BYTES {
            return Err(invalid(
                "The workflow holds over 64 MB of values once its subgraphs are unfolded. Use a smaller one.",
            ));
        }
        nodes.insert(placed.id.clone(), node);
    }
    match nodes.is_empty() {
        true => Err(invalid(
            "The workflow has no node that runs. Ask the user to check it in the editor.",
        )),
        false => Ok(Graph(nodes)),
    }
}

/// Each widget's value, unless a link gives something else.
fn inputs(
    layout: &Layout<'_>,
    pointers: &Pointers,
    node: &Placed<'_>,
) -> Result<BTreeMap<String, Input>> {
    let mut inputs = BTreeMap::new();
    for widget in &node.widgets {
        let expansion = match () {
            () if widget.is_promoted => None,
            () if widget.options["dynamicPrompts"] == true => Some(Expansion::Choices),
            () => (widget.name == "filename_prefix").then_some(Expansion::Placeholders),
        };
        // The editor passes a promoted widget through an input of the subgraph, which knows no kinds.
        let value = if widget.is_promoted {
            as_literal(widget.value)
        } else {
            as_sent(widget.kind, widget.value)
        };
        let input = Input {
            value,
            expansion,
            control: widget.control,
            is_promoted: widget.is_promoted,
            saved_at: pointers.to(widget.value),
            is_set: false,
        };
        inputs.insert(widget.name.clone(), input);
    }
    for name in items_of(&node.saved["inputs"])
        .iter()
        .filter_map(|input| input["name"].as_str())
    {
        let Some(feed) = layout
            .feed(node, name)?
            .filter(|_| !node.widget(name).is_some_and(|widget| widget.is_promoted))
        else {
            continue;
        };
        let input = inputs.entry(name.to_owned()).or_default();
        *input = match feed {
            Feed::Link(from, slot) => Input {
                value: json!([from, slot]),
                ..Input::default()
            },
            Feed::Promoted(value) => Input {
                value: as_literal(value),
                expansion: None,
                is_promoted: true,
                saved_at: pointers.to(value),
                ..*input
            },
            Feed::Primitive { node, is_outside } => {
                let fills = node["properties"]["Run widget replace on values"] == true;
                let expansion = fills
                    .then_some(Expansion::Placeholders)
                    .or(input.expansion.filter(|_| !is_outside));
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
        };
    }
    Ok(inputs)
}
