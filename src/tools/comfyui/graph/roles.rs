//! Finding a graph's prompts, seeds and input images by following its links.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use super::{Graph, Input, Schemas};

const CONDITIONING: &str = "CONDITIONING";

/// One input of one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Socket {
    pub node: String,
    pub input: String,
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
    pub images: BTreeSet<Socket>,
    /// Inputs that take the name of an uploaded picture, video or sound.
    pub uploads: BTreeSet<Socket>,
    /// Texts that go along with another, whatever they hold now: a refiner's, and an encoder's second one.
    pub followers: BTreeSet<Socket>,
}

fn socket(node: &str, input: &str) -> Socket {
    Socket {
        node: node.to_owned(),
        input: input.to_owned(),
    }
}

impl Graph {
    pub(super) fn input(&self, socket: &Socket) -> Option<&Input> {
        self.0.get(&socket.node)?.inputs.get(&socket.input)
    }

    pub(crate) fn roles(&self, schemas: &Schemas) -> Roles {
        let (mut roles, mut positive, mut negative, mut refiners) =
            (Roles::default(), Vec::new(), Vec::new(), HashSet::new());
        for id in self.used(schemas) {
            let (node, outputs) = (&self.0[id], &schemas.class(&self.0[id].class)["output"]);
            let passes_conditioning_on = super::schemas::items(outputs)
                .iter()
                .any(|kind| kind == CONDITIONING);
            let adds_no_noise = node
                .inputs
                .get("add_noise")
                .is_some_and(|input| input.value == "disable" || input.value == false);
            for input in schemas.inputs_of(node) {
                let here = socket(id, &input.name);
                let source = self
                    .input(&here)
                    .and_then(Input::link)
                    .and_then(|(from, _)| self.0.get(from));
                refiners.extend(
                    (input.kind == "LATENT"
                        && source.is_some_and(|source| source.class == node.class))
                    .then_some(id),
                );
                roles
                    .uploads
                    .extend(input.takes_upload().then(|| here.clone()));
                match (
                    input.kind,
                    input.name.rsplit('.').next().unwrap_or_default(),
                ) {
                    (CONDITIONING, _) if passes_conditioning_on => {}
                    // Of a guider with two conditions, the second is most often the negative text again.
                    (CONDITIONING, "cond2") => {}
                    // Nodes for hosted models take their texts themselves.
                    (CONDITIONING, name) | ("STRING", name @ "negative_prompt")
                        if name.contains("negative") =>
                    {
                        negative.push(here)
                    }
                    (CONDITIONING, _) => positive.push(here),
                    ("STRING", "prompt" | "positive_prompt") if !passes_conditioning_on => {
                        positive.push(here)
                    }
                    _ if input.is_seed() && !adds_no_noise => {
                        roles.seeds.extend(self.origin_of_number(here))
                    }
                    _ if input.is("image_upload")
                        && self
                            .input(&here)
                            .is_some_and(|input| input.link().is_none()) =>
                    {
                        roles.images.extend([here])
                    }
                    _ => {}
                }
            }
        }
        let first_stage = positive
            .iter()
            .chain(&negative)
            .filter(|socket| !refiners.contains(socket.node.as_str()))
            .cloned()
            .collect();
        let leaders = self.texts_behind(first_stage, schemas);
        roles.positive = self.texts_behind(positive, schemas);
        roles.negative = &self.texts_behind(negative, schemas) - &roles.positive;
        // Where a fixed text is joined to the user's, the user's is the one that a subgraph shows.
        for texts in [&mut roles.positive, &mut roles.negative] {
            let is_promoted =
                |socket: &Socket| self.input(socket).is_some_and(|input| input.is_promoted);
            if texts.iter().any(is_promoted) {
                texts.retain(is_promoted);
            }
            let mut encoders = HashSet::new();
            let is_second = |text: &&Socket| {
                !leaders.contains(text)
                    || (schemas.class(&self.0[&text.node].class)["output"][0] == CONDITIONING
                        && !encoders.insert(text.node.clone()))
            };
            roles
                .followers
                .extend(texts.iter().filter(is_second).cloned());
        }
        roles
    }

    /// The nodes that lead to an output. ComfyUI runs no others.
    fn used(&self, schemas: &Schemas) -> BTreeSet<&str> {
        let outputs = self
            .0
            .iter()
            .filter(|(_, node)| schemas.class(&node.class)["output_node"] == true);
        let (mut ahead, mut used) = (
            Vec::from_iter(outputs.map(|(id, _)| id.as_str())),
            BTreeSet::new(),
        );
        while let Some(id) = ahead.pop() {
            if let Some(node) = self.0.get(id).filter(|_| used.insert(id)) {
                ahead.extend(
                    node.inputs
                        .values()
                        .filter_map(Input::link)
                        .map(|(from, _)| from),
                );
            }
        }
        used
    }

    fn origin_of_number(&self, mut place: Socket) -> Option<Socket> {
        while let Some((from, _)) = self.input(&place)?.link() {
            let inputs = &self.0.get(from)?.inputs;
            place = socket(
                from,
                ["value", "seed", "noise_seed"]
                    .into_iter()
                    .find(|name| inputs.contains_key(*name))?,
            );
        }
        Some(place)
    }

    fn texts_behind(&self, mut ahead: Vec<Socket>, schemas: &Schemas) -> BTreeSet<Socket> {
        let (mut texts, mut seen) = (BTreeSet::new(), HashSet::new());
        while let Some(place) = ahead.pop() {
            let Some(input) = self.input(&place) else {
                continue;
            };
            let Some((from, slot)) = input.link() else {
                texts.extend(input.value.is_string().then_some(place));
                continue;
            };
            // Zeroed conditioning holds no text, although its link leads to the positive one.
            let Some(node) = self
                .0
                .get(from)
                .filter(|node| node.class != "ConditioningZeroOut" && seen.insert((from, slot)))
            else {
                continue;
            };
            let (class, inputs) = (schemas.class(&node.class), schemas.inputs_of(node));
            let named = |wanted: &dyn Fn(&super::schemas::Declared<'_>) -> bool| -> Vec<_> {
                inputs
                    .iter()
                    .filter(|input| wanted(input))
                    .map(|input| socket(from, &input.name))
                    .collect()
            };
            let choices = [
                named(&|input| {
                    input.kind == CONDITIONING && class["output_name"][slot] == input.name
                }),
                named(&|input| input.kind == CONDITIONING),
                named(&|input| input.kind == "STRING" && matches!(&*input.name, "prompt" | "tags")),
                named(&|input| {
                    input.kind == "STRING"
                        && (input.is("multiline") || input.name == "value")
                        && input.name != "find"
                }),
                // A switch passes on one of its inputs.
                named(&|input| input.kind == "*" || input.kind == "COMFY_MATCHTYPE_V3"),
            ];
            ahead.extend(
                choices
                    .into_iter()
                    .find(|sockets| !sockets.is_empty())
                    .unwrap_or_default(),
            );
        }
        texts
    }
}
