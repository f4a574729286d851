//! Following a link through reroutes, bypassed nodes and the borders of subgraphs, to what really
//! feeds it.

use serde_json::Value;

use super::invalid;
use super::layout::{BYPASSED, Layout, MUTED, Placed};
use super::sheets::Link;
use super::widgets::Slot;
use crate::contract::Result;
use crate::contract::json::items_of;

const MAX_HOPS: usize = 1000;
/// The node that stands for a subgraph's inputs, inside it.
const BORDER: &str = "-10";

pub(super) enum Feed<'a> {
    /// An output of a node that runs.
    Link { from: &'a str, slot: usize },
    /// A value on the subgraph's node.
    Promoted(&'a Value),
    Primitive {
        node: &'a Value,
        /// The link has left a subgraph on its way to the node.
        is_outside: bool,
    },
}

/// One link on the way back from an input.
struct Hop<'a> {
    link: &'a Link,
    scope: usize,
    /// The type that the input wants.
    wanted: &'a str,
}

fn is_any(kind: &str) -> bool {
    matches!(kind, "*" | "")
}

fn fits(one: &str, other: &str) -> bool {
    is_any(one)
        || is_any(other)
        || one.split(',').any(|one| {
            other
                .split(',')
                .any(|other| one.eq_ignore_ascii_case(other))
        })
}

impl<'a> Layout<'a> {
    fn link_into(&self, node: &Placed<'a>, input: &str) -> Option<Hop<'a>> {
        let saved = items_of(&node.saved["inputs"])
            .iter()
            .find(|saved| saved["name"] == input)?;
        let slot = node.slots.iter().find(|slot| slot.name == input);
        Some(Hop {
            link: self.scopes[node.scope].sheet.link(&saved["link"])?,
            scope: node.scope,
            wanted: slot.map_or("*", |slot| slot.kind),
        })
    }

    /// Goes on through a node that only passes on its first input, such as a reroute.
    fn through(&self, node: &Placed<'a>, wanted: &'a str) -> Option<Hop<'a>> {
        let hop = self.link_into(node, &node.slots.first()?.name)?;
        Some(Hop { wanted, ..hop })
    }

    /// The link inside a subgraph that leads to one of its outputs.
    fn link_to_output(&self, scope: usize, output: usize, wanted: &'a str) -> Option<Hop<'a>> {
        let sheet = self.scopes[scope].sheet;
        let ids = items_of(&sheet.saved["outputs"][output]["linkIds"]);
        let link = ids.iter().find_map(|id| sheet.link(id))?;
        Some(Hop {
            link,
            scope,
            wanted,
        })
    }

    /// A `SetNode` and a `GetNode` carry a value by name, with no link drawn.
    fn setter_of(&self, getter: &Placed<'a>) -> Option<&Placed<'a>> {
        let scope = &self.scopes[getter.scope];
        let name = &getter.saved["widgets_values"][0];
        self.nodes[scope.first..][..scope.sheet.nodes.len()]
            .iter()
            .find(|node| node.class == "SetNode" && node.saved["widgets_values"][0] == *name)
    }

    /// `None` when the link leads nowhere, as from a muted node.
    pub(super) fn feed(&self, node: &Placed<'a>, input: &str) -> Result<Option<Feed<'_>>> {
        let mut next = self.link_into(node, input);
        let mut is_outside = false;
        for _ in 0..MAX_HOPS {
            let Some(Hop {
                link,
                scope,
                wanted,
            }) = next
            else {
                return Ok(None);
            };
            let scope = &self.scopes[scope];
            if link.from == BORDER
                && let Some(host) = scope.host
            {
                let host = &self.nodes[host];
                let Some(port) = host.slots.get(link.slot) else {
                    return Ok(None);
                };
                next = self.link_into(host, &port.name);
                is_outside = true;
                if let Some(widget) = host.widget(&port.name)
                    && (widget.is_promoted || next.is_none())
                {
                    return Ok(Some(Feed::Promoted(widget.value)));
                }
                continue;
            }
            let Some(origin) = scope.index_of(&link.from) else {
                return Ok(None);
            };
            let origin = &self.nodes[origin];
            if origin.class == "PrimitiveNode" {
                let node = origin.saved;
                let has_value = !node["widgets_values"][0].is_null();
                return Ok(has_value.then_some(Feed::Primitive { node, is_outside }));
            }
            let mode = origin.saved["mode"].as_u64();
            next = if mode == Some(MUTED) {
                None
            } else if mode == Some(BYPASSED) {
                let input = self.passed_on(origin, link.slot, wanted);
                input.and_then(|input| self.link_into(origin, input))
            } else if let Some(inner) = origin.inner {
                self.link_to_output(inner, link.slot, wanted)
            } else if origin.is_virtual && origin.class == "GetNode" {
                let setter = self.setter_of(origin);
                setter.and_then(|setter| self.through(setter, wanted))
            } else if origin.is_virtual {
                self.through(origin, wanted)
            } else {
                return Ok(Some(Feed::Link {
                    from: &origin.id,
                    slot: link.slot,
                }));
            };
        }
        Err(invalid(format!(
            "The link into {}.{input} is part of a cycle. Ask the user to remove it.",
            node.id
        )))
    }

    /// The input that a bypassed node hands to an output: the one across from it if that fits, or
    /// else by type.
    fn passed_on<'n>(&self, node: &'n Placed<'a>, output: usize, wanted: &str) -> Option<&'n str> {
        let saved = match node.inner {
            Some(inner) => self.scopes[inner].sheet.saved,
            None => node.saved,
        };
        let output_kind = saved["outputs"][output]["type"].as_str().unwrap_or("*");
        let is_fit = |slot: &&Slot<'_>| fits(slot.kind, output_kind) && fits(slot.kind, wanted);
        let slots = &node.slots;
        let across = slots.get(output);
        let chosen = if is_any(wanted) {
            across.or(slots.first())
        } else {
            across
                .filter(is_fit)
                .or(slots.iter().find(|slot| slot.kind == wanted))
                .or(slots.iter().find(is_fit))
        };
        chosen.map(|slot| slot.name.as_str())
    }
}
