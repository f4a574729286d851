//! What ComfyUI's `/object_info` says of each node class.

use std::collections::HashMap;

use serde_json::Value;

use super::widget_kinds::{DYNAMIC_COMBO, WidgetKind, widget_kind};
use crate::contract::json::items_of;

pub(crate) struct Schemas(pub HashMap<String, Value>);

/// One input of a class.
#[derive(Clone, Debug)]
pub(super) struct Declared<'a> {
    pub name: String,
    pub kind: &'a str,
    pub options: &'a Value,
    pub choices: &'a [Value],
    /// Among the class's own optional inputs. What a dynamic choice brings stands where that choice
    /// does.
    pub is_optional: bool,
}

/// Required inputs first, each group in its order.
fn declared<'a>(groups: &'a Value, order: &'a Value, prefix: &str) -> Vec<Declared<'a>> {
    let mut inputs = Vec::new();
    for group in ["required", "optional"] {
        let Some(specs) = groups[group].as_object() else {
            continue;
        };
        let mut ordered: Vec<_> = items_of(&order[group])
            .iter()
            .filter_map(|name| specs.get_key_value(name.as_str()?))
            .collect();
        if ordered.is_empty() {
            ordered.extend(specs);
        }
        for (name, spec) in ordered {
            let choices = if spec[0].is_array() {
                &spec[0]
            } else {
                &spec[1]["options"]
            };
            inputs.push(Declared {
                name: format!("{prefix}{name}"),
                kind: spec[0].as_str().unwrap_or("COMBO"),
                options: &spec[1],
                is_optional: group == "optional" && prefix.is_empty(),
                choices: items_of(choices),
            });
        }
    }
    inputs
}

impl Schemas {
    pub(super) fn has(&self, class: &str) -> bool {
        self.0.contains_key(class)
    }

    pub(super) fn class(&self, class: &str) -> &Value {
        self.0.get(class).unwrap_or(&Value::Null)
    }

    pub(super) fn inputs(&self, class: &str) -> Vec<Declared<'_>> {
        let schema = self.class(class);
        declared(&schema["input"], &schema["input_order"], "")
    }

    /// The inputs of the node's class, and those that the node's dynamic choices bring along.
    pub(super) fn inputs_of<'a>(&'a self, node: &'a super::Node) -> Vec<Declared<'a>> {
        let mut inputs = self.inputs(&node.class);
        if let Some(options) = &node.custom_options
            && let Some(choice) = inputs.first_mut()
        {
            choice.choices = options;
        }
        let mut index = 0;
        while let Some(input) = inputs.get(index) {
            let brought = node
                .inputs
                .get(&input.name)
                .map(|chosen| input.brought_by(&chosen.value))
                .unwrap_or_default();
            index += 1;
            inputs.splice(index..index, brought);
        }
        inputs
    }
}

impl<'a> Declared<'a> {
    pub(super) fn widget_kind(&self) -> &'a str {
        self.options["widgetType"].as_str().unwrap_or(self.kind)
    }

    pub(super) fn known_kind(&self) -> Option<&'static WidgetKind> {
        widget_kind(self.widget_kind())
    }

    /// Whether the editor keeps a value for the input. Other inputs take only a link.
    pub(super) fn is_widget(&self) -> bool {
        self.known_kind().is_some() && !self.is("forceInput")
    }

    pub(super) fn is_dynamic(&self) -> bool {
        self.widget_kind() == DYNAMIC_COMBO
    }

    /// Without the names of the dynamic choices that it is under.
    pub(super) fn last_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    pub(super) fn is(&self, flag: &str) -> bool {
        !matches!(self.options[flag], Value::Null | Value::Bool(false))
    }

    pub(super) fn takes_upload(&self) -> bool {
        self.is("image_upload") || self.is("video_upload") || self.is("audio_upload")
    }

    /// A loader's list of the files that were uploaded.
    pub(super) fn is_file_choice(&self) -> bool {
        self.widget_kind() == "COMBO" && self.takes_upload()
    }

    pub(super) fn is_seed(&self) -> bool {
        self.widget_kind() == "INT" && matches!(self.last_name(), "seed" | "noise_seed")
    }

    pub(super) fn choice_values(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let is_dynamic = self.is_dynamic();
        self.choices
            .iter()
            .map(move |choice| if is_dynamic { &choice["key"] } else { choice })
    }

    /// The inputs that follow a dynamic choice.
    pub(super) fn brought_by(&self, chosen: &Value) -> Vec<Self> {
        if !self.is_dynamic() {
            return Vec::new();
        }
        match self.choices.iter().find(|choice| choice["key"] == *chosen) {
            Some(choice) => declared(&choice["inputs"], &Value::Null, &format!("{}.", self.name)),
            None => Vec::new(),
        }
    }

    pub(super) fn default(&self) -> &'a Value {
        static NO_TEXT: Value = Value::String(String::new());
        let blank = self.known_kind().and_then(|kind| kind.blank.as_ref());
        self.options
            .get("default")
            .or(self.choice_values().next())
            .or(blank)
            .unwrap_or(&NO_TEXT)
    }
}
