//! The graphs that a saved file holds: the top one, and each subgraph's definition.
//!
//! Ids are numbers in most files and text in some, so all are read as text.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::invalid;
use crate::contract::Result;
use crate::contract::json::{items_of, unquoted};

pub(super) struct Link {
    pub from: String,
    pub slot: usize,
    pub to: String,
}

impl Link {
    /// With the link's id. A file has each link as a list, or as an object.
    fn read(saved: &Value) -> Option<(String, Self)> {
        let field = |position: usize, name: &str| {
            if saved.is_array() {
                unquoted(&saved[position])
            } else {
                unquoted(&saved[name])
            }
        };
        let link = Self {
            from: field(1, "origin_id"),
            slot: field(2, "origin_slot").parse().ok()?,
            to: field(3, "target_id"),
        };
        Some((field(0, "id"), link))
    }
}

/// One graph as the file has it, however often the workflow uses it.
pub(super) struct Sheet<'a> {
    pub saved: &'a Value,
    pub nodes: &'a [Value],
    /// Each node's id in the prompt, before the ids of the subgraphs around it.
    pub ids: Vec<String>,
    /// Each node's index in `nodes`, by its saved id.
    pub positions: HashMap<String, usize>,
    links: HashMap<String, Link>,
}

/// The top one first, and each definition before those that it holds.
pub(super) fn graphs_in(graph: &Value) -> Vec<&Value> {
    let mut graphs = vec![graph];
    for definition in items_of(&graph["definitions"]["subgraphs"]) {
        graphs.extend(graphs_in(definition));
    }
    graphs
}

pub(super) fn read(workflow: &Value) -> Result<Vec<Sheet<'_>>> {
    let mut sheets = graphs_in(workflow)
        .into_iter()
        .map(Sheet::of)
        .collect::<Result<Vec<_>>>()?;
    renumber_repeated_ids(workflow, &mut sheets);
    Ok(sheets)
}

/// Ids are unique across the whole file. The editor gives a node that repeats one the next free
/// number.
fn renumber_repeated_ids(workflow: &Value, sheets: &mut [Sheet<'_>]) {
    let taken: HashSet<_> = sheets.iter().flat_map(|sheet| sheet.ids.clone()).collect();
    let mut last = workflow["last_node_id"]
        .as_u64()
        .or(workflow["state"]["lastNodeId"].as_u64())
        .unwrap_or_default();
    let mut seen: HashSet<_> = sheets[0].ids.iter().cloned().collect();
    for id in sheets[1..].iter_mut().flat_map(|sheet| &mut sheet.ids) {
        if seen.contains(id) {
            last = (1..)
                .map(|step| last.wrapping_add(step))
                .find(|free| !taken.contains(&free.to_string()))
                .unwrap_or_default();
            *id = last.to_string();
        }
        last = last.max(id.parse().unwrap_or_default());
        seen.insert(id.clone());
    }
}

impl<'a> Sheet<'a> {
    fn of(saved: &'a Value) -> Result<Self> {
        let nodes = items_of(&saved["nodes"]);
        let ids: Vec<_> = nodes.iter().map(|node| unquoted(&node["id"])).collect();
        let positions: HashMap<_, _> = ids.iter().cloned().zip(0..).collect();
        let is_whole = |(node, id): (&Value, &String)| {
            !node["id"].is_null() && id.len() <= 64 && node["type"].is_string()
        };
        if positions.len() < nodes.len() || !nodes.iter().zip(&ids).all(is_whole) {
            return Err(invalid(
                "The workflow is damaged: each node needs a type, and an id of its own. Ask the \
                 user to save it again.",
            ));
        }
        let links = items_of(&saved["links"]).iter().filter_map(Link::read);
        Ok(Self {
            saved,
            nodes,
            ids,
            positions,
            links: links.collect(),
        })
    }

    pub(super) fn link(&self, id: &Value) -> Option<&Link> {
        self.links.get(&unquoted(id))
    }
}
