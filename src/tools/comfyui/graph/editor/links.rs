//! Following a link through reroutes, bypassed nodes and the borders of subgraphs, to what really feeds it.

use serde_json::Value;

use super::invalid;
use super::layout::{BYPASSED, Layout, MUTED, Placed};
use super::sheets::Link;
use crate::contract::Result;
use crate::contract::json::items_of;

const MAX_HOPS: usize = 1000;
/// The node that stands for a subgraph's inputs, inside it.
const BORDER: &str = "-10";

pub(super) enum Feed<'a> {
    Link(&'a str, usize),
    /// A value on the subgraph's node.
    Promoted(&'a Value),
    Primitive {
        node: &'a Value,
        is_outside: bool,
    },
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
    /// The link into an input, with its scope and the type that the input wants.
    fn link_into(&self, node: &Placed<'a>, input: &str) -> Option<(&'a Link, usize, &'a str)> {
        let saved = items_of(&node.saved["inputs"])
            .iter()
            .find(|saved| saved["name"] == input)?;
        let wanted = node
            .slots
            .iter()
            .find(|slot| slot.0 == input)
            .map_or("*", |slot| slot.1);
        Some((
            self.scopes[node.scope].sheet.link(&saved["link"])?,
            node.scope,
            wanted,
        ))
    }

    /// `None` when the link leads nowhere, as from a muted node.
    pub(super) fn feed(&self, node: &Placed<'a>, input: &str) -> Result<Option<Feed<'_>>> {
        let (mut next, mut is_outside) = (self.link_into(node, input), false);
        for _ in 0..MAX_HOPS {
            let Some((link, scope, wanted)) = next else {
                return Ok(None);
            };
            let scope = &self.scopes[scope];
            if let Some(host) = scope
                .host
                .filter(|_| link.from == BORDER)
                .map(|host| &self.nodes[host])
            {
                let Some((port, _)) = host.slots.get(link.slot) else {
                    return Ok(None);
                };
                (next, is_outside) = (self.link_into(host, port), true);
                if let Some(widget) = host
                    .widget(port)
                    .filter(|widget| widget.is_promoted || next.is_none())
                {
                    return Ok(Some(Feed::Promoted(widget.value)));
                }
                continue;
            }
            let Some(origin) = scope
                .sheet
                .positions
                .get(&link.from)
                .map(|position| &self.nodes[scope.first + position])
            else {
                return Ok(None);
            };
            let through = |node: &Placed<'a>| {
                node.slots
                    .first()
                    .and_then(|slot| self.link_into(node, &slot.0))
                    .map(|(link, scope, _)| (link, scope, wanted))
            };
            next = match (origin.class, origin.saved["mode"].as_u64(), origin.inner) {
                ("PrimitiveNode", ..) => {
                    return Ok((!origin.saved["widgets_values"][0].is_null()).then_some(
                        Feed::Primitive {
                            node: origin.saved,
                            is_outside,
                        },
                    ));
                }
                (_, Some(MUTED), _) => None,
                (_, Some(BYPASSED), _) => self
                    .passed_on(origin, link.slot, wanted)
                    .and_then(|input| self.link_into(origin, input)),
                (_, _, Some(inner)) => {
                    let sheet = self.scopes[inner].sheet;
                    items_of(&sheet.saved["outputs"][link.slot]["linkIds"])
                        .iter()
                        .find_map(|id| sheet.link(id))
                        .map(|link| (link, inner, wanted))
                }
                // A pair of these carries a value by name, with no link drawn.
                ("GetNode", ..) if origin.is_virtual => {
                    let is_its_pair = |other: &&Placed<'_>| {
                        other.class == "SetNode"
                            && other.saved["widgets_values"][0] == origin.saved["widgets_values"][0]
                    };
                    self.nodes[scope.first..][..scope.sheet.nodes.len()]
                        .iter()
                        .find(is_its_pair)
                        .and_then(through)
                }
                _ if origin.is_virtual => through(origin),
                _ => return Ok(Some(Feed::Link(&origin.id, link.slot))),
            };
        }
        Err(invalid(format!(
            "The link into {}.{input} is part of a cycle. Ask the user to remove it.",
            node.id
        )))
    }

    /// The input that a bypassed node hands to an output: the one across from it if that fits, or else by type.
    fn passed_on<'n>(&self, node: &'n Placed<'a>, output: usize, wanted: &str) -> Option<&'n str> {
        let outputs = &node
            .inner
            .map_or(node.saved, |inner| self.scopes[inner].sheet.saved)["outputs"];
        let is_fit = |slot: &&(String, &str)| {
            fits(slot.1, outputs[output]["type"].as_str().unwrap_or("*")) && fits(slot.1, wanted)
        };
        let (slots, across) = (&node.slots, node.slots.get(output));
        let chosen = match is_any(wanted) {
            true => across.or(slots.first()),
            false => across
                .filter(is_fit)
                .or(slots.iter().find(|slot| slot.1 == wanted))
                .or(slots.iter().find(is_fit)),
        };
        chosen.map(|slot| slot.0.as_str())
    }
}
