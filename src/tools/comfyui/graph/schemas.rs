//! What ComfyUI's `/object_info` says of each node class.

use std::collections::HashMap;

use serde_json::Value;

const DYNAMIC_COMBO: &str = "COMFY_DYNAMICCOMBO_V3";

pub(crate) struct Schemas(pub HashMap<String, Value>);

/// One input of a class.
#[derive(Clone, Debug)]
pub(super) struct Declared<'a> {
    pub name: String,
    pub kind: &'a str,
    pub options: &'a Value,
    pub choices: &'a [Value],
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Required inputs first, each group in its order.
fn declared<'a>(groups: &'a Value, order: &'a Value, prefix: &str) -> Vec<Declared<'a>> {
    let mut inputs = Vec::new();
    for group in ["required", "optional"] {
        let Some(specs) = groups[group].as_object() else {
            continue;
        };
        let ordered: Vec<_> = items(&order[group])
            .iter()
            .filter_map(|name| specs.get_key_value(name.as_str()?))
            .collect();
        inputs.extend(
            if ordered.is_empty() {
                specs.iter().collect()
            } else {
                ordered
            }
            .into_iter()
            .map(|(name, spec)| Declared {
                name: format!("{prefix}{name}"),
                kind: spec[0].as_str().unwrap_or("COMBO"),
                options: &spec[1],
                choices: items(if spec[0].is_array() {
                    &spec[0]
                } else {
                    &spec[1]["options"]
                }),
            }),
        );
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
        declared(
            &self.class(class)["input"],
            &self.class(class)["input_order"],
            "",
        )
    }

    /// Those too that the node's dynamic choices bring along.
    pub(super) fn inputs_of(&self, node: &super::Node) -> Vec<Declared<'_>> {
        let (mut inputs, mut index) = (self.inputs(&node.class), 0);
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

    /// Whether the editor keeps a value for it. Others take only a link.
    pub(super) fn is_widget(&self) -> bool {
        matches!(
            self.widget_kind(),
            "INT" | "FLOAT" | "STRING" | "BOOLEAN" | "COMBO" | DYNAMIC_COMBO
        ) && !self.is("forceInput")
    }

    pub(super) fn is(&self, flag: &str) -> bool {
        !matches!(self.options[flag], Value::Null | Value::Bool(false))
    }

    pub(super) fn takes_upload(&self) -> bool {
        self.is("image_upload") || self.is("video_upload") || self.is("audio_upload")
    }

    pub(super) fn is_seed(&self) -> bool {
        self.widget_kind() == "INT"
            && matches!(self.name.rsplit('.').next(), Some("seed" | "noise_seed"))
    }

    pub(super) fn choice_values(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let is_dynamic = self.widget_kind() == DYNAMIC_COMBO;
        self.choices
            .iter()
            .map(move |choice| if is_dynamic { &choice["key"] } else { choice })
    }

    /// The inputs that follow a dynamic choice.
    pub(super) fn brought_by(&self, chosen: &Value) -> Vec<Self> {
        let choice = self
            .choices
            .iter()
            .find(|choice| self.widget_kind() == DYNAMIC_COMBO && choice["key"] == *chosen);
        choice
            .map(|choice| declared(&choice["inputs"], &Value::Null, &format!("{}.", self.name)))
            .unwrap_or_default()
    }

    pub(super) fn default(&self) -> &'a Value {
        static BLANKS: std::sync::LazyLock<[Value; 4]> =
            std::sync::LazyLock::new(|| [0.into(), "".into(), false.into(), Value::Null]);
        let blank = match self.widget_kind() {
            "INT" | "FLOAT" => &BLANKS[0],
            "BOOLEAN" => &BLANKS[2],
            "COMBO" | DYNAMIC_COMBO => &BLANKS[3],
            _ => &BLANKS[1],
        };
        self.options
            .get("default")
            .or(self.choice_values().next())
            .unwrap_or(blank)
    }
}
