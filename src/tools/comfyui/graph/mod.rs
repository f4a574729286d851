//! A workflow in either of ComfyUI's formats, as one graph that can be changed and then sent.
//! Nothing here does I/O.
//!
//! The editor's format is converted by the rules of the editor itself, since the server has no
//! route for that.

mod editor;
mod missing;
mod overrides;
mod roles;
mod schemas;
mod seeds;
mod text;
mod values;
mod widget_kinds;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) use overrides::Settable;
pub(super) use roles::{Roles, Socket};
pub(super) use schemas::Schemas;
pub(super) use seeds::{RunNumber, Seed};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::contract::{ErrorCode, Result, ToolError};

#[derive(Clone, Debug, Serialize)]
pub(super) struct Graph(BTreeMap<String, Node>);

#[derive(Clone, Debug, Default, Serialize)]
struct Node {
    class: String,
    title: Option<String>,
    /// What `%Name.input%` calls the node in a file name.
    alias: Option<String>,
    /// The package that the saved node says it comes from.
    package: Option<String>,
    /// Of a `CustomCombo`, whose options are the workflow's own.
    custom_options: Option<Vec<Value>>,
    inputs: BTreeMap<String, Input>,
}

#[derive(Clone, Debug, Default, Serialize)]
struct Input {
    /// A link is `[node, slot]`.
    value: Value,
    expansion: Option<text::Expansion>,
    control: seeds::Control,
    /// A subgraph shows the input on its outside, so it is meant to be set.
    is_promoted: bool,
    /// Where the editor's file has the value, as JSON pointers.
    saved_at: Vec<String>,
    /// The value is no longer the saved one.
    is_set: bool,
}

impl Input {
    fn link(&self) -> Option<(&str, usize)> {
        match self.value.as_array()?.as_slice() {
            [node, slot] => Some((node.as_str()?, slot.as_u64()? as usize)),
            _ => None,
        }
    }
}

impl Node {
    fn of_api_format(saved: &Value) -> Self {
        let mut inputs = BTreeMap::new();
        for (name, value) in saved["inputs"].as_object().into_iter().flatten() {
            let input = Input {
                value: value.clone(),
                ..Input::default()
            };
            inputs.insert(name.clone(), input);
        }
        Self {
            class: saved["class_type"].as_str().unwrap_or_default().to_owned(),
            title: saved["_meta"]["title"].as_str().map(str::to_owned),
            inputs,
            ..Self::default()
        }
    }

    /// The place of a `CustomCombo`'s choice among its options. The server takes this index, but
    /// does not declare it.
    fn custom_index(&self) -> Option<usize> {
        let choice = &self.inputs.get("choice")?.value;
        let mut options = self.custom_options.as_ref()?.iter();
        options.position(|option| option == choice)
    }
}

fn invalid(detail: impl Into<String>) -> ToolError {
    ErrorCode::InvalidArguments.with(detail)
}

pub(super) fn is_editor_format(workflow: &Value) -> bool {
    workflow["nodes"].is_array()
}

/// The nodes of a graph in API format.
pub(super) fn api_nodes(workflow: &Value) -> Result<&Map<String, Value>> {
    let is_graph = |nodes: &&Map<String, Value>| {
        !nodes.is_empty() && nodes.values().all(|node| node["class_type"].is_string())
    };
    // People also keep the whole body of a request.
    for candidate in [workflow, &workflow["prompt"]] {
        if let Some(nodes) = candidate.as_object().filter(is_graph) {
            return Ok(nodes);
        }
    }
    Err(invalid(
        "This is no ComfyUI graph. Give one as the editor saves it, with \"nodes\", or in API \
         format, where each node has a class_type.",
    ))
}

/// The classes whose schemas [`Graph::read`] needs.
pub(super) fn classes_in(workflow: &Value) -> Result<BTreeSet<String>> {
    if is_editor_format(workflow) {
        return Ok(editor::classes_in(workflow));
    }
    Ok(api_nodes(workflow)?
        .values()
        .filter_map(|node| node["class_type"].as_str())
        .map(str::to_owned)
        .collect())
}

impl Graph {
    pub(super) fn read(workflow: &Value, schemas: &Schemas) -> Result<Self> {
        let graph = if is_editor_format(workflow) {
            editor::convert(workflow, schemas)?
        } else {
            Self::of_api_format(api_nodes(workflow)?)
        };
        graph.refuse_missing_classes(schemas)?;
        graph.refuse_missing_choices(schemas)?;
        graph.refuse_cycles()?;
        Ok(graph)
    }

    fn of_api_format(nodes: &Map<String, Value>) -> Self {
        let nodes = nodes
            .iter()
            .map(|(id, saved)| (id.clone(), Node::of_api_format(saved)));
        Self(nodes.collect())
    }

    pub(super) fn classes(&self) -> BTreeSet<&str> {
        self.0.values().map(|node| node.class.as_str()).collect()
    }

    /// Takes away nodes that feed nothing until none is left. What stays is a cycle, or feeds one.
    fn refuse_cycles(&self) -> Result<()> {
        let sources = |id: &str| {
            self.0[id]
                .inputs
                .values()
                .filter_map(Input::link)
                .map(|(from, _)| from)
                .filter(|from| self.0.contains_key(*from))
        };
        let mut uses: HashMap<_, usize> = self.0.keys().map(|id| (id.as_str(), 0)).collect();
        for from in self.0.keys().flat_map(|id| sources(id)) {
            *uses.entry(from).or_default() += 1;
        }
        let mut unused: Vec<_> = uses
            .iter()
            .filter(|(_, count)| **count == 0)
            .map(|(id, _)| *id)
            .collect();
        while let Some(id) = unused.pop() {
            for from in sources(id) {
                let count = uses.entry(from).or_default();
                *count -= 1;
                if *count == 0 {
                    unused.push(from);
                }
            }
        }
        let left: Vec<_> = self
            .0
            .keys()
            .map(String::as_str)
            .filter(|id| uses[id] > 0)
            .take(20)
            .collect();
        if left.is_empty() {
            return Ok(());
        }
        Err(invalid(format!(
            "The links form a cycle, among the nodes {}. Ask the user to remove it.",
            left.join(", ")
        )))
    }

    /// The prompt for one run, with what the editor expands in text. `pick(n)` gives a number
    /// below `n`.
    pub(super) fn to_prompt(
        &self,
        now: jiff::civil::DateTime,
        pick: &mut impl FnMut(usize) -> usize,
    ) -> Value {
        let mut prompt = Map::new();
        for (id, node) in &self.0 {
            let inputs = node.inputs.iter().map(|(name, input)| {
                let value = match (input.expansion, input.value.as_str()) {
                    (Some(text::Expansion::Choices), Some(text)) => text::choose(text, pick).into(),
                    (Some(text::Expansion::Placeholders), Some(text)) => {
                        text::fill(text, now, |node, input| self.value_named(node, input)).into()
                    }
                    _ => input.value.clone(),
                };
                (name.clone(), value)
            });
            prompt.insert(
                id.clone(),
                json!({"class_type": node.class, "inputs": Map::from_iter(inputs)}),
            );
            if let Some(index) = node.custom_index() {
                prompt[id]["inputs"]["index"] = index.into();
            }
            if let Some(title) = &node.title {
                prompt[id]["_meta"] = json!({"title": title});
            }
        }
        prompt.into()
    }

    /// The editor's file with the values of this run, so that a result opens as it was made. `None`
    /// if a value has no place there, as when it replaces a link. The editor then opens the
    /// result's prompt.
    pub(super) fn as_saved(&self, workflow: &Value) -> Option<Value> {
        let mut saved = workflow.clone();
        let inputs = self.0.values().flat_map(|node| node.inputs.values());
        for input in inputs.filter(|input| input.is_set) {
            if input.saved_at.is_empty() {
                return None;
            }
            let value = input.value.get("__value__").unwrap_or(&input.value);
            for pointer in &input.saved_at {
                *saved.pointer_mut(pointer)? = value.clone();
            }
        }
        Some(saved)
    }

    /// What `%name.input%` stands for in a file name.
    fn value_named(&self, name: &str, input: &str) -> Option<&Value> {
        let by = |label: fn(&Node) -> &Option<String>| {
            self.0
                .values()
                .find(|node| label(node).as_deref() == Some(name))
        };
        let node = by(|node| &node.alias).or_else(|| by(|node| &node.title))?;
        let input = node.inputs.get(input)?;
        input.link().is_none().then_some(&input.value)
    }
}
