//! Finding where in a file a widget's value stands, so that another can be written there.

use std::collections::HashMap;

use serde_json::Value;

use crate::contract::json::items_of;

/// The JSON pointers of each saved value, by its address in memory.
#[derive(Default)]
pub(super) struct Pointers(HashMap<*const Value, Vec<String>>);

impl Pointers {
    pub(super) fn of(workflow: &Value) -> Self {
        let mut pointers = Self::default();
        pointers.add_graph(workflow, "");
        pointers
    }

    /// Empty for a default, which the file does not have.
    pub(super) fn to(&self, value: &Value) -> Vec<String> {
        self.0
            .get(&std::ptr::from_ref(value))
            .cloned()
            .unwrap_or_default()
    }

    fn add_graph(&mut self, graph: &Value, at: &str) {
        for (index, node) in items_of(&graph["nodes"]).iter().enumerate() {
            self.add_node(node, &format!("{at}/nodes/{index}"));
        }
        let definitions = items_of(&graph["definitions"]["subgraphs"]);
        for (index, inner) in definitions.iter().enumerate() {
            self.add_graph(inner, &format!("{at}/definitions/subgraphs/{index}"));
        }
    }

    /// Newer files have each value twice, in one order. Which of the two is read depends
    /// on the editor's release.
    fn add_node(&mut self, node: &Value, at: &str) {
        let positional = values_in(node, at, "widgets_values");
        let named = values_in(node, at, "widgets_values_named");
        for (own, others) in [(&positional, &named), (&named, &positional)] {
            for (index, (value, pointer)) in own.iter().enumerate() {
                let twin = others.get(index).filter(|(other, _)| other == value);
                let mut pointers = vec![pointer.clone()];
                pointers.extend(twin.map(|(_, pointer)| pointer.clone()));
                self.0.insert(*value, pointers);
            }
        }
    }
}

/// Each value with its pointer. The field holds a list, or an object.
fn values_in<'a>(node: &'a Value, at: &str, field: &str) -> Vec<(&'a Value, String)> {
    let mut values = Vec::new();
    for (position, value) in items_of(&node[field]).iter().enumerate() {
        values.push((value, format!("{at}/{field}/{position}")));
    }
    for (name, value) in node[field].as_object().into_iter().flatten() {
        let name = name.replace('~', "~0").replace('/', "~1");
        values.push((value, format!("{at}/{field}/{name}")));
    }
    values
}
