//! Unfolding subgraphs: each use of one gets its own copy of the nodes, and its own values for
//! them.

use std::collections::HashMap;

use serde_json::Value;

use super::sheets::Sheet;
use super::widgets::{self, NodeInputs, Slot, Widget};
use super::{Schemas, invalid};
use crate::contract::Result;
use crate::contract::json::{items_of, unquoted};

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
    /// The scope of the subgraph that the node stands for.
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
    /// The node that stands for the subgraph. `None` for the top graph.
    pub host: Option<usize>,
    pub first: usize,
}

impl Scope<'_> {
    /// Where the node with this saved id is in the layout.
    pub(super) fn index_of(&self, id: &str) -> Option<usize> {
        Some(self.first + self.sheet.positions.get(id)?)
    }
}

/// The name of the subgraph's input that leads to an inner input, by that input's node and name.
type Ports = HashMap<(usize, String), String>;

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
    items_of(inputs).iter().map(|input| Slot {
        name: unquoted(&input["name"]),
        kind: input["type"].as_str().unwrap_or("*"),
    })
}

/// For a node, or a subgraph's definition.
fn has_too_many_inputs(saved: &Value) -> bool {
    items_of(&saved["inputs"]).len() > MAX_INPUTS
        || items_of(&saved["properties"]["proxyWidgets"]).len() > MAX_INPUTS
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
        layout.unfold(&sheets[0], None, 0, false)?;
        Ok(layout)
    }

    /// Gives the new scope.
    fn unfold(
        &mut self,
        sheet: &'a Sheet<'a>,
        host: Option<usize>,
        depth: usize,
        is_off: bool,
    ) -> Result<usize> {
        self.check_limits(sheet, depth)?;
        let scope = self.scopes.len();
        let first = self.nodes.len();
        let prefix = host
            .map(|host| format!("{}:", self.nodes[host].id))
            .unwrap_or_default();
        self.scopes.push(Scope { sheet, host, first });
        for (saved, id) in sheet.nodes.iter().zip(&sheet.ids) {
            self.place(saved, format!("{prefix}{id}"), scope, is_off);
        }
        for index in first..first + sheet.nodes.len() {
            let Some(&definition) = self.definitions.get(self.nodes[index].class) else {
                continue;
            };
            // Only a subgraph of the top graph takes its nodes along when it is switched off.
            let is_inner_off = if depth == 0 {
                self.nodes[index].is_switched_off
            } else {
                is_off
            };
            let inner = self.unfold(definition, Some(index), depth + 1, is_inner_off)?;
            self.nodes[index].inner = Some(inner);
            self.nodes[index].slots = slots_of(&definition.saved["inputs"]).collect();
            let ports = self.promote_widgets(index, inner);
            self.apply_saved_values(index);
            self.apply_proxies(index, inner, &ports);
        }
        Ok(scope)
    }

    fn check_limits(&self, sheet: &Sheet<'_>, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            return Err(invalid(format!(
                "Subgraphs are nested over {MAX_NESTING} deep, or one holds itself. Ask the user \
                 to unpack them."
            )));
        }
        if self.nodes.len() + sheet.nodes.len() > MAX_NODES
            || has_too_many_inputs(sheet.saved)
            || sheet.nodes.iter().any(has_too_many_inputs)
        {
            return Err(invalid(format!(
                "With its subgraphs unfolded, the workflow has over {MAX_NODES} nodes, or a node \
                 with over {MAX_INPUTS} inputs. Use a smaller one."
            )));
        }
        Ok(())
    }

    fn place(&mut self, saved: &'a Value, id: String, scope: usize, is_scope_off: bool) {
        let class = saved["type"].as_str().unwrap_or_default();
        let NodeInputs { widgets, mut slots } = widgets::read(saved, self.schemas.inputs(class));
        let undeclared: Vec<_> = slots_of(&saved["inputs"])
            .filter(|saved| slots.iter().all(|slot| slot.name != saved.name))
            .collect();
        slots.extend(undeclared);
        let is_virtual = matches!(class, "Note" | "MarkdownNote" | "Reroute" | "PrimitiveNode")
            || (matches!(class, "SetNode" | "GetNode") && !self.schemas.has(class));
        let is_switched_off =
            is_scope_off || matches!(saved["mode"].as_u64(), Some(MUTED | BYPASSED));
        self.nodes.push(Placed {
            id,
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

    /// The node that a link of this scope leads to, and the name of its input.
    fn target_of(&self, scope: Scope<'a>, link_id: &Value) -> Option<(usize, String)> {
        let node = scope.index_of(&scope.sheet.link(link_id)?.to)?;
        let inputs = items_of(&self.nodes[node].saved["inputs"]);
        let input = inputs.iter().find(|input| input["link"] == *link_id)?;
        Some((node, unquoted(&input["name"])))
    }

    /// Gives a subgraph's node a widget for each of its inputs that leads to a widget.
    fn promote_widgets(&mut self, host: usize, inner: usize) -> Ports {
        let scope = self.scopes[inner];
        let mut widgets = Vec::<Widget<'a>>::new();
        let mut ports = Ports::new();
        for port in items_of(&scope.sheet.saved["inputs"]) {
            let name = unquoted(&port["name"]);
            for id in items_of(&port["linkIds"]) {
                let Some((node, input)) = self.target_of(scope, id) else {
                    continue;
                };
                let has_widget = widgets.last().is_some_and(|last| last.name == name);
                if !has_widget && let Some(widget) = self.nodes[node].widget(&input) {
                    widgets.push(Widget {
                        name: name.clone(),
                        is_promoted: false,
                        ..widget.clone()
                    });
                }
                ports.insert((node, input), name.clone());
            }
        }
        self.nodes[host].widgets = widgets;
        ports
    }

    /// Gives the widgets of a subgraph's node the values that were saved with that node.
    fn apply_saved_values(&mut self, host: usize) {
        let saved = self.nodes[host].saved;
        let values = items_of(&saved["widgets_values"]);
        let has_proxies = !items_of(&saved["properties"]["proxyWidgets"]).is_empty();
        for (index, widget) in self.nodes[host].widgets.iter_mut().enumerate() {
            let given = match saved["widgets_values_named"].as_object() {
                Some(named) => named.get(&widget.name),
                // The positions are then those of the proxies.
                None if has_proxies => None,
                None => values.get(index),
            };
            widget.value = given.unwrap_or(widget.value);
        }
    }

    /// Older files list the inner widgets that are shown, as `[node, name]`. Node -1 is the
    /// subgraph's own input.
    fn apply_proxies(&mut self, host: usize, inner: usize, ports: &Ports) {
        let saved = self.nodes[host].saved;
        let values = items_of(&saved["widgets_values"]);
        let proxies = items_of(&saved["properties"]["proxyWidgets"]);
        for (index, proxy) in proxies.iter().enumerate() {
            let id = unquoted(&proxy[0]);
            let name = unquoted(&proxy[1]);
            let node = self.scopes[inner].index_of(&id);
            let port = if id == "-1" {
                Some(&name)
            } else {
                node.and_then(|node| ports.get(&(node, name.clone())))
            };
            let port = port.filter(|port| self.nodes[host].widget(port).is_some());
            let (owner, name) = match (port, node) {
                (Some(port), _) => (host, port),
                (None, Some(node)) => (node, &name),
                (None, None) => continue,
            };
            if let Some(widget) = self.nodes[owner].widget_mut(name) {
                let given = values.get(index).filter(|value| !value.is_null());
                widget.value = given.unwrap_or(widget.value);
                widget.is_promoted = owner != host;
            }
        }
    }
}
