//! Refusing a workflow that needs what this ComfyUI does not have, with the remedy.

use std::collections::BTreeSet;

use super::{Graph, Schemas, invalid};
use crate::contract::{Result, text};

/// What a saved node says of the package that it comes from, if that is ComfyUI itself.
const CORE_PACKAGE: &str = "comfy-core";

fn remedy(class: &str, package: Option<&str>) -> &'static str {
    if class.starts_with("workflow>") || class.starts_with("workflow/") {
        return "convert its group nodes to subgraphs, or to export it in API format";
    }
    match package {
        Some(CORE_PACKAGE) => "update ComfyUI, since the workflow needs a newer one",
        Some(_) => "install the custom nodes that provide them",
        None => "update ComfyUI, or to install the custom nodes that provide them",
    }
}

impl Graph {
    pub(super) fn refuse_missing_classes(&self, schemas: &Schemas) -> Result<()> {
        let mut classes = BTreeSet::new();
        let mut remedies = BTreeSet::new();
        for node in self.0.values().filter(|node| !schemas.has(&node.class)) {
            classes.insert(node.class.as_str());
            remedies.insert(remedy(&node.class, node.package.as_deref()));
        }
        if classes.is_empty() {
            return Ok(());
        }
        Err(invalid(format!(
            "ComfyUI lacks these node classes: {}. Ask the user to {}.",
            text::shortened(&Vec::from_iter(classes).join(", "), 1000),
            Vec::from_iter(remedies).join(", and to ")
        )))
    }

    /// A dynamic choice that ComfyUI lacks brings unknown inputs, so the saved values after it
    /// would go astray.
    pub(super) fn refuse_missing_choices(&self, schemas: &Schemas) -> Result<()> {
        for (id, node) in &self.0 {
            for input in schemas.inputs_of(node) {
                let chosen = node.inputs.get(&input.name).map(|saved| &saved.value);
                if let Some(chosen) = chosen
                    && chosen.is_string()
                    && input.is_dynamic()
                    && input.choice_values().all(|choice| choice != chosen)
                {
                    return Err(invalid(format!(
                        "This ComfyUI has no choice {} for {id}.{} ({}). \
                         Ask the user to update ComfyUI, since the workflow needs a newer one.",
                        text::shortened(&chosen.to_string(), 200),
                        input.name,
                        node.class
                    )));
                }
            }
        }
        Ok(())
    }
}
