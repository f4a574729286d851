//! The graphs that a saved file holds: the top one, and each subgraph's definition.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::invalid;
use crate::contract::Result;
use crate::contract::json::{items_of, unquoted};

/// Ids are numbers in most files and text in some.
pub(super) fn key(id: &Value) -> String {
    unquoted(id)
}

pub(super) struct Link {
    pub from: String,
    pub slot: usize,
    pub to: String,
}

pub(super) struct Sheet<'a> {
    pub saved: &'a Value,
    pub nodes: &'a [Value],
    /// Each node's id in the prompt, before the ids of the subgraphs around it.
    pub ids: Vec<String>,
    /// By saved id.
    pub positions: HashMap<String, usize>,
    links: HashMap<String, Link>,
}

/// The top one first, and each definition before those that it holds.
pub(super) fn graphs_in(graph: &Value) -> Vec<&Value> {
    [graph]
        .into_iter()
        .chain(
            items_of(&graph["definitions"]["subgraphs"])
                .iter()
                .flat_map(graphs_in),
        )
        .collect()
}

pub(super) fn read(workflow: &Value) -> Result<Vec<Sheet<'_>>> {
    let mut sheets = graphs_in(workflow)
        .into_iter()
        .map(Sheet::of)
        .collect::<Result<Vec<_>>>()?;
    // Ids are unique across the whole file. The editor gives a node that repeats one the next free number.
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
    Ok(sheets)
}

impl<'a> Sheet<'a> {
    fn of(saved: &'a Value) -> Result<Self> {
        let nodes = items_of(&saved["nodes"]);
        let ids: Vec<_> = nodes.iter().map(|node| key(&node["id"])).collect();
        let positions: HashMap<_, _> = ids.iter().cloned().zip(0..).collect();
        let is_whole = |(node, id): (&Value, &String)| {
            !node["id"].is_null() && id.len() <= 64 && node["type"].is_string()
        };
        if positions.len() < nodes.len() || !nodes.iter().zip(&ids).all(is_whole) {
            return Err(invalid(
                "The workflow is damaged: each node needs a type, and an id of its own. Ask the user to save it again.",
            ));
        }
        let links = items_of(&saved["links"]).iter().filter_map(|link| {
            let field = |position: usize, name: &str| {
                if link.is_array() {
                    &link[position]
                } else {
                    &link[name]
                }
            };
            let slot = key(field(2, "origin_slot")).parse().ok()?;
            Some((
                key(field(0, "id")),
                Link {
                    from: key(field(1, "origin_id")),
                    slot,
                    to: key(field(3, "target_id")),
                },
            ))
        });
        Ok(Self {
            saved,
            nodes,
            ids,
            positions,
            links: links.collect(),
        })
    }

    pub(super) fn link(&self, id: &Value) -> Option<&Link> {
        self.links.get(&key(id))
    }
}
