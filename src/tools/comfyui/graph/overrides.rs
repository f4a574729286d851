//! Describing and setting a graph's inputs. ComfyUI ignores a name that it does not know, so names
//! are checked here.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Number, Value};

use super::schemas::Declared;
use super::values::{self, MAX_CHOICES_SHOWN, listed};
use super::{Graph, Input, Node, Roles, Schemas, Socket, invalid};
use crate::contract::{Result, ToolError, text};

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

/// An input that can be set.
struct Target<'a> {
    socket: Socket,
    node: &'a Node,
    declared: Declared<'a>,
}

/// The argument of `comfyui_generate` that sets a socket.
fn argument_for(socket: &Socket, roles: &Roles) -> Option<&'static str> {
    let by_argument = [
        ("prompt", &roles.positive),
        ("negative_prompt", &roles.negative),
        ("seed", &roles.seeds),
        ("width", &roles.widths),
        ("height", &roles.heights),
        ("image", &roles.images),
    ];
    by_argument
        .into_iter()
        .find(|(_, sockets)| sockets.contains(socket))
        .map(|(argument, _)| argument)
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

    fn targets<'a>(&'a self, schemas: &'a Schemas) -> impl Iterator<Item = Target<'a>> {
        self.0.iter().flat_map(move |(id, node)| {
            let widgets = schemas.inputs_of(node).into_iter().filter(is_settable);
            widgets.map(move |declared| Target {
                socket: Socket::new(id, &declared.name),
                node,
                declared,
            })
        })
    }

    pub(crate) fn settable(&self, schemas: &Schemas, roles: &Roles) -> Vec<Settable> {
        let mut settable = Vec::new();
        for Target {
            socket,
            node,
            declared,
        } in self.targets(schemas)
        {
            let value = match self.input(&socket) {
                Some(input) if input.link().is_some() => continue,
                Some(input) => &input.value,
                None => declared.default(),
            };
            let choices = declared.choice_values().take(MAX_CHOICES_SHOWN);
            settable.push(Settable {
                name: socket.to_string(),
                class_type: node.class.clone(),
                title: node.title.clone(),
                r#type: declared.widget_kind().to_owned(),
                value: value.clone(),
                role: argument_for(&socket, roles),
                choices: choices.cloned().collect(),
                min: declared.options["min"].as_number().cloned(),
                max: declared.options["max"].as_number().cloned(),
            });
        }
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
        let Target {
            socket, declared, ..
        } = self.find_target(schemas, name)?;
        let value = values::parse(&declared, given)
            .map_err(|wanted| invalid(format!("{socket} must be {wanted}.")))?;
        self.set(&socket, value);
        Ok(socket)
    }

    fn find_target<'a>(&'a self, schemas: &'a Schemas, name: &str) -> Result<Target<'a>> {
        // What may stand for NODE. The first that matches anything decides.
        let labels: [fn(&Target<'_>) -> Option<String>; 3] = [
            |target| Some(target.socket.node.clone()),
            |target| target.node.title.clone(),
            |target| Some(target.node.class.clone()),
        ];
        for label in labels {
            let is_named = |target: &Target<'_>| {
                let input = &target.socket.input;
                label(target).is_some_and(|label| name == format!("{label}.{input}"))
            };
            let mut found: Vec<_> = self.targets(schemas).filter(is_named).collect();
            if found.len() > 1 {
                return Err(invalid(format!(
                    "{} is ambiguous. Name one of: {}.",
                    text::quoted(name),
                    listed(found.iter().map(|target| &target.socket))
                )));
            }
            if let Some(target) = found.pop() {
                return Ok(target);
            }
        }
        Err(self.no_such_input(schemas, name))
    }

    /// Lists the inputs of the node that `name` starts with, or else all inputs.
    fn no_such_input(&self, schemas: &Schemas, name: &str) -> ToolError {
        let all: Vec<_> = self.targets(schemas).map(|target| target.socket).collect();
        let of_node: Vec<_> = all
            .iter()
            .filter(|socket| name.split('.').next() == Some(&socket.node))
            .collect();
        let valid = if of_node.is_empty() {
            listed(&all)
        } else {
            listed(of_node)
        };
        invalid(format!(
            "The workflow has no input {}. It has: {valid}. comfyui_describe_workflow tells more.",
            text::quoted(name)
        ))
    }

    /// Sets all that a role's argument stands for. Inputs that hold the same now are one prompt, or
    /// one image.
    pub(crate) fn set_role(
        &mut self,
        argument: &str,
        sockets: &BTreeSet<Socket>,
        roles: &Roles,
        value: &Value,
    ) -> Result<()> {
        let held = |socket| {
            self.input(socket)
                .map_or(&Value::Null, |input| &input.value)
        };
        let mut leaders = sockets.difference(&roles.followers);
        let Some(first) = leaders.next().or(sockets.first()) else {
            return Err(invalid(format!(
                "This workflow has no place for {argument}. Leave it out, or name an input in \
                 inputs; comfyui_describe_workflow lists them."
            )));
        };
        if leaders.any(|socket| held(socket) != held(first)) {
            let candidates = listed(sockets.iter().map(|socket| {
                let value = held(socket).to_string();
                format!("{socket} (now {})", text::shortened(&value, 60))
            }));
            return Err(invalid(format!(
                "{argument} is ambiguous in this workflow: it could be {candidates}. Set the ones \
                 that you mean in inputs."
            )));
        }
        for socket in sockets {
            self.set(socket, value.clone());
        }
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
        for socket in sockets {
            if let Some(input) = self.declared_at(socket, schemas)
                && let Err(wanted) = values::parse(&input, pixels.into())
            {
                return Err(invalid(format!(
                    "{argument} must be {wanted} in this workflow."
                )));
            }
        }
        self.set_role(argument, sockets, roles, &pixels.into())
    }
}
