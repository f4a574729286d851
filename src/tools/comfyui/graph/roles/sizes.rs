//! Finding the inputs that set the size of a graph's result.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::super::schemas::Declared;
use super::{Graph, Input, MAX_HOPS, Roles, Schemas, Socket};
use crate::contract::json::items_of;

/// A node that takes a width and a height.
struct SizedNode {
    width: Socket,
    height: Socket,
    size_use: SizeUse,
}

/// What a node does with its size. The first kind that a graph has sets the size of the result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SizeUse {
    /// The latent that a sampler fills.
    Canvas,
    /// A hosted model, or a blank picture.
    Maker,
    /// A node that scales the picture that it is given.
    Scaler,
    /// A schedule, or a model's shift, which must be told the canvas's size.
    Tuning,
}

fn size_use_of(class: &Value, inputs: &[Declared<'_>]) -> Option<SizeUse> {
    let gives = |kind: &str| {
        items_of(&class["output"])
            .iter()
            .any(|output| output == kind)
    };
    let takes_pictures = inputs.iter().any(|input| input.kind == "IMAGE");
    // A crop's size, or that of a surface to draw on in the editor.
    let is_region = inputs.iter().any(|input| {
        input.name == "x"
            || matches!(
                input.widget_kind(),
                "LOAD_3D" | "PAINTER" | "BOUNDING_BOXES"
            )
    });
    if is_region {
        None
    } else if gives("LATENT") {
        Some(SizeUse::Canvas)
    } else if gives("SIGMAS") || gives("MODEL") {
        Some(SizeUse::Tuning)
    } else if !gives("IMAGE") && !gives("VIDEO") {
        None
    } else if class["api_node"] == true || !takes_pictures {
        Some(SizeUse::Maker)
    } else {
        Some(SizeUse::Scaler)
    }
}

impl Graph {
    pub(super) fn find_sizes(&self, used: &BTreeSet<&str>, schemas: &Schemas, roles: &mut Roles) {
        let all: Vec<_> = used
            .iter()
            .filter_map(|id| self.sized(id, schemas))
            .collect();
        let first_use = all.iter().map(|node| node.size_use).min();
        let Some(leading) = first_use.filter(|size_use| *size_use != SizeUse::Tuning) else {
            return;
        };
        let leaders = all.iter().filter(|node| node.size_use == leading);
        let leading_sizes: HashSet<_> = leaders.clone().map(|node| self.size_of(node)).collect();
        let later = self.fed_by(leaders.map(|node| node.width.node.as_str()).collect());
        for node in &all {
            let is_alike = leading_sizes.contains(&self.size_of(node));
            if !is_alike && node.size_use != SizeUse::Tuning {
                if node.size_use == SizeUse::Scaler && later.contains(node.width.node.as_str()) {
                    roles.later_scaler.get_or_insert(node.width.node.clone());
                }
                continue;
            }
            let mut width = self.origin_of_size(&node.width, schemas);
            let mut height = self.origin_of_size(&node.height, schemas);
            // A square's two sides come from one number.
            if width == height {
                width = node.width.clone();
                height = node.height.clone();
            }
            if !is_alike {
                roles.followers.extend([width.clone(), height.clone()]);
            }
            roles.widths.insert(width);
            roles.heights.insert(height);
        }
    }

    /// The nodes that these lead to, however far.
    fn fed_by<'a>(&'a self, mut pending: Vec<&'a str>) -> HashSet<&'a str> {
        let mut consumers = HashMap::<_, Vec<_>>::new();
        for (id, node) in &self.0 {
            for (from, _) in node.inputs.values().filter_map(Input::link) {
                consumers.entry(from).or_default().push(id.as_str());
            }
        }
        let mut fed = HashSet::new();
        while let Some(id) = pending.pop() {
            let next = consumers.remove(id).unwrap_or_default();
            fed.extend(&next);
            pending.extend(next);
        }
        fed
    }

    fn size_of(&self, node: &SizedNode) -> [Option<&Value>; 2] {
        [&node.width, &node.height].map(|side| self.input(side).map(|input| &input.value))
    }

    fn sized(&self, id: &str, schemas: &Schemas) -> Option<SizedNode> {
        let node = &self.0[id];
        let inputs = schemas.inputs_of(node);
        let side = |name: &str| {
            let mut numbers = inputs.iter().filter(|input| input.kind == "INT");
            let found = numbers.find(|input| input.last_name() == name)?;
            Some(Socket::new(id, &found.name))
        };
        Some(SizedNode {
            width: side("width")?,
            height: side("height")?,
            size_use: size_use_of(schemas.class(&node.class), &inputs)?,
        })
    }

    /// The furthest number that the side is worked out from, since a canvas can be a fraction of
    /// the result. With none, the input itself, whose link then gives way.
    fn origin_of_size(&self, side: &Socket, schemas: &Schemas) -> Socket {
        let mut origin = side.clone();
        let mut place = side.clone();
        let mut is_width = side.input.ends_with("width");
        for _ in 0..MAX_HOPS {
            let Some((from, slot)) = self.input(&place).and_then(Input::link) else {
                break;
            };
            let Some(source) = self.0.get(from) else {
                break;
            };
            // A picture's height can be wired to a width.
            match schemas.class(&source.class)["output_name"][slot].as_str() {
                Some("width") => is_width = true,
                Some("height") => is_width = false,
                _ => {}
            }
            if source.inputs.len() == 1 && source.inputs.contains_key("value") {
                origin = Socket::new(from, "value");
                place = origin.clone();
            } else if let Some(sized) = self.sized(from, schemas) {
                origin = if is_width { sized.width } else { sized.height };
                place = origin.clone();
            } else if let Some(name) = source.only_linked_input() {
                place = Socket::new(from, name);
            } else {
                break;
            }
        }
        origin
    }
}
