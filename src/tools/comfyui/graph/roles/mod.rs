//! Finding a graph's prompts, seeds, sizes and input images by following its links.

mod prompts;
mod sizes;

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::{Graph, Input, Node, Schemas};

/// How far back a number is followed to its origin. Real workflows need a handful.
const MAX_HOPS: usize = 32;

/// One input of one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub(crate) struct Socket {
    pub node: String,
    pub input: String,
}

impl Socket {
    pub(super) fn new(node: &str, input: &str) -> Self {
        Self {
            node: node.to_owned(),
            input: input.to_owned(),
        }
    }
}

impl fmt::Display for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.node, self.input)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Roles {
    pub positive: BTreeSet<Socket>,
    pub negative: BTreeSet<Socket>,
    pub seeds: BTreeSet<Socket>,
    pub widths: BTreeSet<Socket>,
    pub heights: BTreeSet<Socket>,
    /// A node that gives the picture a size of its own, after it was made.
    pub later_scaler: Option<String>,
    pub images: BTreeSet<Socket>,
    /// Inputs that take the name of an uploaded picture, video or sound.
    pub uploads: BTreeSet<Socket>,
    /// Inputs that go along with another, whatever they hold now, such as a refiner's text.
    pub followers: BTreeSet<Socket>,
}

impl Graph {
    pub(super) fn input(&self, socket: &Socket) -> Option<&Input> {
        self.0.get(&socket.node)?.inputs.get(&socket.input)
    }

    /// The node that feeds this input, with its id.
    fn source_of(&self, socket: &Socket) -> Option<(&str, &Node)> {
        let (from, _) = self.input(socket)?.link()?;
        Some((from, self.0.get(from)?))
    }

    pub(crate) fn roles(&self, schemas: &Schemas) -> Roles {
        let used = self.used(schemas);
        let mut roles = Roles::default();
        for id in &used {
            let node = &self.0[*id];
            let add_noise = node.inputs.get("add_noise").map(|input| &input.value);
            let adds_no_noise = add_noise.is_some_and(|value| value == "disable" || value == false);
            for input in schemas.inputs_of(node) {
                let here = Socket::new(id, &input.name);
                let is_linked = self.source_of(&here).is_some();
                if input.takes_upload() {
                    roles.uploads.insert(here.clone());
                }
                if input.is_seed() && !adds_no_noise {
                    roles.seeds.extend(self.origin_of_seed(here, schemas));
                } else if input.is_file_choice() && input.is("image_upload") && !is_linked {
                    roles.images.insert(here);
                }
            }
        }
        self.find_prompts(&used, schemas, &mut roles);
        self.find_sizes(&used, schemas, &mut roles);
        roles
    }

    /// The nodes that lead to an output. ComfyUI runs no others.
    fn used(&self, schemas: &Schemas) -> BTreeSet<&str> {
        let is_output = |node: &Node| schemas.class(&node.class)["output_node"] == true;
        let outputs = self.0.iter().filter(|(_, node)| is_output(node));
        let mut pending = Vec::from_iter(outputs.map(|(id, _)| id.as_str()));
        let mut used = BTreeSet::new();
        while let Some(id) = pending.pop() {
            let Some(node) = self.0.get(id) else {
                continue;
            };
            let is_new = used.insert(id);
            if is_new {
                let links = node.inputs.values().filter_map(Input::link);
                pending.extend(links.map(|(from, _)| from));
            }
        }
        used
    }

    fn origin_of_seed(&self, mut place: Socket, schemas: &Schemas) -> Option<Socket> {
        for _ in 0..MAX_HOPS {
            let Some((from, source)) = self.source_of(&place) else {
                let is_number = self.declared_at(&place, schemas)?.widget_kind() == "INT";
                return is_number.then_some(place);
            };
            let mut names = ["value", "seed", "noise_seed"].into_iter();
            let name = names.find(|name| source.inputs.contains_key(*name));
            place = Socket::new(from, name.or_else(|| source.only_linked_input())?);
        }
        None
    }
}

impl Node {
    /// The one input of a node that works one number out of another, such as by a formula.
    fn only_linked_input(&self) -> Option<&str> {
        let mut linked = self
            .inputs
            .iter()
            .filter(|(_, input)| input.link().is_some());
        let (name, _) = linked.next()?;
        linked.next().is_none().then_some(name)
    }
}
