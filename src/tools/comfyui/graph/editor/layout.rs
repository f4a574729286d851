//! Unfolding subgraphs: each use of one gets its own copy of the nodes, and its own values for them.

use std::collections::HashMap;

use serde_json::Value;

use super::sheets::{Link, Sheet, key};
use super::widgets::{self, Slot, Widget};
use super::{Schemas, invalid};
use crate::contract::Result;
use crate::contract::json::items_of;

const MAX_NESTING: usize = 32;
const MAX_NODES: usize = 20_000;
const MAX_INPUTS: usize = 500;
pub(super) const MUTED: u64 = 2;
pub(super) const BYPASSED: u64 = 4;

/// A node, in one use of its graph.
pub(super) struct Placed<'a> {
    pub id: String,
    pub saved: &'a Value,
    pub class: &'a str,
    pub scope: usize,
    /// The scope of the subgraph that it stands for.
    pub inner: Option<usize>,
    pub widgets: Vec<Widget<'a>>,
    pub slots: Vec<Slot<'a>>,
    /// Only the editor knows the class.
    pub is_virtual: bool,
    is_switched_off: bool,
}

/// The top graph, or one use of a subgraph. Its nodes follow each other from `first` on.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub sheet: &'a Sheet<'a>,
    pub host: Option<usize>,
    pub first: usize,
}

pub(super) struct Layout<'a> {
    pub nodes: Vec<Placed<'a>>,
    pub scopes: Vec<Scope<'a>>,
    definitions: HashMap<&'a str, &'a Sheet<'a>>,
    schemas: &'a Schemas,
}

impl<'a> Placed<'a> {
    pub(super) fn runs(&self) -> bool {
        !self.is_switched_off && !self.is_virtual && self.inner.is_none()
    }

    pub(super) fn widget(&self, name: &str) -> Option<&Widget<'a>> {
        self.widgets.iter().find(|widget| widget.name == name)
    }

    fn widget_mut(&mut self, name: &str) -> Option<&mut Widget<'a>> {
        self.widgets.iter_mut().find(|widget| widget.name == name)
    }
}

fn slots_of(inputs: &Value) -> impl Iterator<Item = Slot<'_>> {
    items_of(inputs)
        .iter()
        .map(|input| (key(&input["name"]), input["type"].as_str().unwrap_or("*")))
}

impl<'a> Layout<'a> {
    pub(super) fn of(sheets: &'a [Sheet<'a>], schemas: &'a Schemas) -> Result<Self> {
        let definitions = sheets[1..]
            .iter()
            .rev()
            .filter_map(|sheet| Some((sheet.saved["id"].as_str()?, sheet)))
            .collect();
        let mut layout = Self {
            nodes: Vec::new(),
            scopes: Vec::new(),
            definitions,
            schemas,
        };
        layout.unfold(&sheets[0], None, 0, false).map(|_| layout)
    }

    /// Gives the new scope.
    fn unfold(
        &mut self,
        sheet: &'a Sheet<'a>,
        host: Option<usize>,
        depth: usize,
        is_off: bool,
    ) -> Result<usize> {
        if depth > MAX_NESTING {
            return Err(invalid(format!(
                "Subgraphs are nested over {MAX_NESTING} deep, or one holds itself. Ask the user to unpack them."
            )));
        }
        let is_huge = |graph: &Value| {
            items_of(&graph["inputs"])
                .len()
                .max(items_of(&graph["properties"]["proxyWidgets"]).len())
                > MAX_INPUTS
        };
        if self.nodes.len() + sheet.nodes.len() > MAX_NODES
            || is_huge(sheet.saved)
            || sheet.nodes.iter().any(is_huge)
        {
            return Err(invalid(format!(
                "With its subgraphs unfolded, the workflow has over {MAX_NODES} nodes, or a node with over {MAX_INPUTS} inputs. Use a smaller one."
            )));
        }
        let (scope, first) = (self.scopes.len(), self.nodes.len());
        let prefix = host
            .map(|host| format!("{}:", self.nodes[host].id))
            .unwrap_or_default();
        self.scopes.push(Scope { sheet, host, first });
        for (saved, id) in sheet.nodes.iter().zip(&sheet.ids) {
            let class = saved["type"].as_str().unwrap_or_default();
            let (widgets, mut slots) = widgets::read(saved, self.schemas.inputs(class));
            let undeclared: Vec<_> = slots_of(&saved["inputs"])
                .filter(|(name, _)| slots.iter().all(|slot| slot.0 != *name))
                .collect();
            slots.extend(undeclared);
            let is_virtual = matches!(class, "Note" | "MarkdownNote" | "Reroute" | "PrimitiveNode")
                || (matches!(class, "SetNode" | "GetNode") && !self.schemas.has(class));
            let is_switched_off =
                is_off || matches!(saved["mode"].as_u64(), Some(MUTED | BYPASSED));
            self.nodes.push(Placed {
                id: format!("{prefix}{id}"),
                saved,
                class,
                scope,
                inner: None,
                widgets,
                slots,
                is_virtual,
                is_switched_off,
            });
        }
        for index in first..first + sheet.nodes.len() {
            let Some(&definition) = self.definitions.get(self.nodes[index].class) else {
                continue;
            };
            // Only a subgraph of the top graph takes its nodes along when it is switched off.
            let inner = self.unfold(
                definition,
                Some(index),
                depth + 1,
                if depth == 0 {
                    self.nodes[index].is_switched_off
                } else {
                    is_off
                },
            )?;
            (self.nodes[index].inner, self.nodes[index].slots) =
                (Some(inner), slots_of(&definition.saved["inputs"]).collect());
            self.promote(index, inner);
        }
        Ok(scope)
    }

    /// Gives a subgraph's node a widget for each input that leads to one, and then its saved values.
    fn promote(&mut self, host: usize, inner: usize) {
        let (Scope { sheet, first, .. }, saved) = (self.scopes[inner], self.nodes[host].saved);
        let (mut widgets, mut ports) = (Vec::<Widget<'a>>::new(), HashMap::new());
        for port in items_of(&sheet.saved["inputs"]) {
            let name = key(&port["name"]);
            for id in items_of(&port["linkIds"]) {
                let Some(position) = sheet
                    .link(id)
                    .and_then(|Link { to, .. }| sheet.positions.get(to))
                else {
                    continue;
                };
                let node = &self.nodes[first + position];
                let Some(input) = items_of(&node.saved["inputs"])
                    .iter()
                    .find(|input| input["link"] == *id)
                    .map(|input| key(&input["name"]))
                else {
                    continue;
                };
                if let Some(widget) = node
                    .widget(&input)
                    .filter(|_| widgets.last().is_none_or(|last| last.name != name))
                {
                    widgets.push(Widget {
                        name: name.clone(),
                        is_promoted: false,
                        ..widget.clone()
                    });
                }
                ports.insert((first + position, input), name.clone());
            }
        }
        self.nodes[host].widgets = widgets;

        let (values, named) = (
            items_of(&saved["widgets_values"]),
            saved["widgets_values_named"].as_object(),
        );
        let proxies = items_of(&saved["properties"]["proxyWidgets"]);
        for (index, widget) in self.nodes[host].widgets.iter_mut().enumerate() {
            let given = named.map_or(values.get(index).filter(|_| proxies.is_empty()), |named| {
                named.get(&widget.name)
            });
            widget.value = given.unwrap_or(widget.value);
        }
        // Older files list the inner widgets that are shown, as [node, name]. Node -1 is the subgraph's own input.
        for (index, proxy) in proxies.iter().enumerate() {
            let (id, name) = (key(&proxy[0]), key(&proxy[1]));
            let node = sheet.positions.get(&id).map(|position| first + position);
            let port = if id == "-1" {
                Some(&name)
            } else {
                node.and_then(|node| ports.get(&(node, name.clone())))
            };
            let (owner, name) = match (
                port.filter(|port| self.nodes[host].widget(port).is_some()),
                node,
            ) {
                (Some(port), _) => (host, port),
                (None, Some(node)) => (node, &name),
                (None, None) => continue,
            };
            if let Some(widget) = self.nodes[owner].widget_mut(name) {
                widget.value = values
                    .get(index)
                    .filter(|value| !value.is_null())
                    .unwrap_or(widget.value);
                widget.is_promoted = owner != host;
            }
        }
    }
}
