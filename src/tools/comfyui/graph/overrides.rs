//! Describing and setting a graph's inputs. ComfyUI ignores a name that it does not know, so names are checked here.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Number, Value};

use super::schemas::Declared;
use super::widget_kinds::as_sent;
use super::{Graph, Input, Node, Roles, Schemas, Socket, invalid};
use crate::contract::json::unquoted;
use crate::contract::{Result, text};

const MAX_CHOICES_SHOWN: usize = 50;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Settable {
    /// `NODE.INPUT`, as `inputs` takes it.
    name: String,
    class_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    r#type: String,
    value: Value,
    /// The argument of `comfyui_generate` that sets it, if one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    /// The first 50.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    choices: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<Number>,
}

fn names<T: ToString>(names: impl IntoIterator<Item = T>) -> String {
    names
        .into_iter()
        .take(MAX_CHOICES_SHOWN)
        .map(|name| name.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Some widgets only show something.
fn is_settable(input: &Declared<'_>) -> bool {
    let has_value = input
        .known_kind()
        .is_some_and(|kind| kind.positions > 0 && kind.blank.is_some());
    has_value && input.is_widget()
}

impl Graph {
    pub(super) fn declared_at<'a>(
        &'a self,
        socket: &Socket,
        schemas: &'a Schemas,
    ) -> Option<Declared<'a>> {
        let mut inputs = schemas.inputs_of(self.0.get(&socket.node)?).into_iter();
        inputs.find(|input| input.name == socket.input)
    }

    fn declared<'a>(
        &'a self,
        schemas: &'a Schemas,
    ) -> impl Iterator<Item = (Socket, &'a Node, Declared<'a>)> {
        self.0.iter().flat_map(move |(id, node)| {
            let widgets = schemas.inputs_of(node).into_iter().filter(is_settable);
            widgets.map(move |input| {
                (
                    Socket {
                        node: id.clone(),
                        input: input.name.clone(),
                    },
                    node,
                    input,
                )
            })
        })
    }

    pub(crate) fn settable(&self, schemas: &Schemas, roles: &Roles) -> Vec<Settable> {
        let by_role = [
            ("prompt", &roles.positive),
            ("negative_prompt", &roles.negative),
            ("seed", &roles.seeds),
            ("width", &roles.widths),
            ("height", &roles.heights),
            ("image", &roles.images),
        ];
        let unlinked = self.declared(schemas).filter(|(socket, ..)| {
            self.input(socket)
                .is_none_or(|input| input.link().is_none())
        });
        let mut settable = Vec::from_iter(unlinked.map(|(socket, node, input)| {
            Settable {
                name: socket.to_string(),
                class_type: node.class.clone(),
                title: node.title.clone(),
                r#type: input.widget_kind().to_owned(),
                value: self
                    .input(&socket)
                    .map_or(input.default(), |input| &input.value)
                    .clone(),
                role: by_role
                    .iter()
                    .find(|(_, sockets)| sockets.contains(&socket))
                    .map(|(role, _)| *role),
                choices: input
                    .choice_values()
                    .take(MAX_CHOICES_SHOWN)
                    .cloned()
                    .collect(),
                min: input.options["min"].as_number().cloned(),
                max: input.options["max"].as_number().cloned(),
            }
        }));
        // A reply that is cut keeps what matters most.
        settable.sort_by_key(|input| input.role.is_none());
        settable
    }

    /// The value is taken as it is: nothing in it is expanded, and no run picks another.
    pub(crate) fn set(&mut self, socket: &Socket, value: Value) {
        if let Some(node) = self.0.get_mut(&socket.node) {
            let input = node.inputs.entry(socket.input.clone()).or_default();
            *input = Input {
                value,
                saved_at: std::mem::take(&mut input.saved_at),
                is_set: true,
                ..Input::default()
            };
        }
    }

    /// Sets `NODE.INPUT`, where NODE is an id, or a title or class that only one node has.
    pub(crate) fn set_named(
        &mut self,
        schemas: &Schemas,
        name: &str,
        given: Value,
    ) -> Result<Socket> {
        let find = |label: fn(&Socket, &Node) -> Option<String>| {
            let fits = |(socket, node, _): &(Socket, &Node, Declared<'_>)| {
                label(socket, node).is_some_and(|label| name == format!("{label}.{}", socket.input))
            };
            Some(self.declared(schemas).filter(fits).collect::<Vec<_>>())
                .filter(|found| !found.is_empty())
        };
        let found = find(|socket, _| Some(socket.node.clone()))
            .or_else(|| find(|_, node| node.title.clone()))
            .or_else(|| find(|_, node| Some(node.class.clone())));
        let (socket, value) = match found.as_deref() {
            Some([(socket, _, input)]) => (
                socket.clone(),
                typed(input, given)
                    .map_err(|wanted| invalid(format!("{socket} must be {wanted}.")))?,
            ),
            Some(several) => {
                return Err(invalid(format!(
                    "{} is ambiguous. Name one of: {}.",
                    text::quoted(name),
                    names(several.iter().map(|found| &found.0))
                )));
            }
            None => {
                let all: Vec<_> = self.declared(schemas).map(|(socket, ..)| socket).collect();
                let of_node: Vec<_> = all
                    .iter()
                    .filter(|socket| name.split('.').next() == Some(&socket.node))
                    .collect();
                let valid = if of_node.is_empty() {
                    names(&all)
                } else {
                    names(of_node)
                };
                return Err(invalid(format!(
                    "The workflow has no input {}. It has: {valid}. comfyui_describe_workflow tells more.",
                    text::quoted(name)
                )));
            }
        };
        self.set(&socket, value);
        Ok(socket)
    }

    /// Sets all that a role's argument stands for. Inputs that hold the same now are one prompt, or one image.
    pub(crate) fn set_role(
        &mut self,
        argument: &str,
        sockets: &BTreeSet<Socket>,
        roles: &Roles,
        value: &Value,
    ) -> Result<()> {
        let held = |socket| {
            self.input(socket)
                .map(|input| &input.value)
                .unwrap_or(&Value::Null)
        };
        let Some(first) = sockets
            .difference(&roles.followers)
            .next()
            .or(sockets.first())
        else {
            return Err(invalid(format!(
                "This workflow has no place for {argument}. Leave it out, or name an input in inputs; comfyui_describe_workflow lists them."
            )));
        };
        if sockets
            .difference(&roles.followers)
            .any(|socket| held(socket) != held(first))
        {
            let candidates = names(sockets.iter().map(|socket| {
                format!(
                    "{socket} (now {})",
                    text::shortened(&held(socket).to_string(), 60)
                )
            }));
            return Err(invalid(format!(
                "{argument} is ambiguous in this workflow: it could be {candidates}. Set the ones that you mean in inputs."
            )));
        }
        sockets
            .iter()
            .for_each(|socket| self.set(socket, value.clone()));
        Ok(())
    }

    /// Like [`Graph::set_role`], for a number that must be within each input's range.
    pub(crate) fn set_size(
        &mut self,
        argument: &str,
        sockets: &BTreeSet<Socket>,
        roles: &Roles,
        schemas: &Schemas,
        pixels: u32,
    ) -> Result<()> {
        for input in sockets
            .iter()
            .filter_map(|it| self.declared_at(it, schemas))
        {
            typed(&input, pixels.into()).map_err(|wanted| {
                invalid(format!("{argument} must be {wanted} in this workflow."))
            })?;
        }
        self.set_role(argument, sockets, roles, &pixels.into())
    }
}

/// Reads a value as the input's type, or says what is wanted.
fn typed(input: &Declared<'_>, given: Value) -> Result<Value, String> {
    let text = unquoted(&given);
    let number = || text.trim().parse::<Number>().ok();
    let value: Value = match input.widget_kind() {
        "STRING" => text.into(),
        "BOOLEAN" => text
            .trim()
            .to_lowercase()
            .parse::<bool>()
            .map_err(|_| "true or false")?
            .into(),
        "FLOAT" => number().ok_or("a number")?.into(),
        "INT" => text
            .trim()
            .trim_end_matches(".0")
            .parse::<Number>()
            .ok()
            .filter(|number| !number.is_f64())
            .ok_or("a whole number")?
            .into(),
        kind if input.default().is_object() || input.default().is_array() => {
            let parsed = serde_json::from_str::<Value>(&text).ok();
            let parsed = parsed.filter(|value| value.is_object() || value.is_array());
            as_sent(
                kind,
                &parsed.ok_or_else(|| format!("JSON such as {}", input.default()))?,
            )
        }
        // Files that were uploaded to a subfolder, and earlier results, are not among the choices.
        _ if input.takes_upload() || input.choices.is_empty() => text.into(),
        _ => {
            let is_given = |choice: &&Value| {
                **choice == text
                    || number().is_some_and(|number| choice.as_f64() == number.as_f64())
            };
            return input
                .choice_values()
                .find(is_given)
                .cloned()
                .ok_or_else(|| format!("one of: {}", names(input.choice_values())));
        }
    };
    let beyond = |bound: &str, side| {
        value
            .as_f64()
            .zip(input.options[bound].as_f64())
            .is_some_and(|(value, bound)| value.partial_cmp(&bound) == Some(side))
    };
    match () {
        () if beyond("min", std::cmp::Ordering::Less) => {
            Err(format!("at least {}", input.options["min"]))
        }
        () if beyond("max", std::cmp::Ordering::Greater) => {
            Err(format!("at most {}", input.options["max"]))
        }
        () => Ok(value),
    }
}
