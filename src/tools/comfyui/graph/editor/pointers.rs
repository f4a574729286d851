//! Finding where in a file a widget's value stands, so that another can be written there.

use std::collections::HashMap;

use serde_json::Value;

use super::items;

/// The JSON pointer of each saved value, by its address in memory.
#[derive(Default)]
pub(super) struct Pointers(HashMap<*const Value, String>);

impl Pointers {
    pub(super) fn of(workflow: &Value) -> Self {
        let mut pointers = Self::default();
        pointers.add_graph(workflow, "");
        pointers
    }

    /// `None` for a default, which the file does not have.
    pub(super) fn to(&self, value: &Value) -> Option<String> {
        self.0.get(&std::ptr::from_ref(value)).cloned()
    }

    fn add_graph(&mut self, graph: &Value, at: &str) {
        for (index, node) in items(&graph["nodes"]).iter().enumerate() {
            for field in ["widgets_values", "widgets_values_named"] {
                self.add_values(&node[field], &format!("{at}/nodes/{index}/{field}"));
            }
        }
        for (index, inner) in items(&graph["definitions"]["subgraphs"]).iter().enumerate() {
            self.add_graph(inner, &format!("{at}/definitions/subgraphs/{index}"));
        }
    }

    fn add_values(&mut self, values: &Value, at: &str) {
        for (position, value) in items(values).iter().enumerate() {
            self.0.insert(value, format!("{at}/{position}"));
        }
        for (name, value) in values.as_object().into_iter().flatten() {
            let name = name.replace('~', "~0").replace('/', "~1");
            self.0.insert(value, format!("{at}/{name}"));
        }
    }
}
