//! Finding the texts that a person would type their prompt into.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::super::schemas::Declared;
use super::{Graph, Roles, Schemas, Socket};
use crate::contract::json::items_of;

const CONDITIONING: &str = "CONDITIONING";
/// Each prompt's pieces are sorted out by a walk of its own, and prompts can share most of a graph.
const MAX_PROMPTS_APART: usize = 32;
/// In a node's title, these mark a text that the workflow's author meant to stay.
const FIXED_TEXT_WORDS: [&str; 3] = ["system", "template", "trigger"];

/// The inputs at which prompts end, by what they are for.
#[derive(Default)]
struct Ends<'a> {
    positive: Vec<Socket>,
    negative: Vec<Socket>,
    /// A guider's second condition, which is most often the negative text again.
    second: Vec<Socket>,
    /// The words that a voice is to say, and the like. They count where there is no prompt.
    plain: Vec<Socket>,
    /// Samplers that go on from another of their class.
    refiners: HashSet<&'a str>,
}

impl Graph {
    pub(super) fn find_prompts(&self, used: &BTreeSet<&str>, schemas: &Schemas, roles: &mut Roles) {
        let ends = self.ends(used, schemas);
        let texts = |ends: &[Socket]| self.prompts_behind(ends.iter(), schemas);
        roles.positive = texts(&ends.positive);
        if ends.positive.is_empty() {
            roles.positive = texts(&ends.plain);
        }
        roles.negative = &texts(&ends.negative) - &roles.positive;
        if roles.negative.is_empty() {
            roles.negative = &texts(&ends.second) - &roles.positive;
        }
        let all = [&ends.positive, &ends.negative, &ends.second, &ends.plain];
        let of_refiner = |end: &&Socket| ends.refiners.contains(end.node.as_str());
        let first_stage = all.into_iter().flatten().filter(|end| !of_refiner(end));
        let leaders = self.prompts_behind(first_stage, schemas);
        for texts in [&mut roles.positive, &mut roles.negative] {
            narrow(texts, |text| self.is_promoted(text));
            let mut nodes_seen = HashSet::new();
            for text in texts.iter() {
                let class = schemas.class(&self.0[&text.node].class);
                let is_of_encoder = class["output"][0] == CONDITIONING;
                let is_first_of_node = nodes_seen.insert(&text.node);
                // An encoder's further texts follow its first.
                if (is_of_encoder && !is_first_of_node) || !leaders.contains(text) {
                    roles.followers.insert(text.clone());
                }
            }
        }
    }

    fn ends<'a>(&self, used: &BTreeSet<&'a str>, schemas: &Schemas) -> Ends<'a> {
        let mut ends = Ends::default();
        for id in used {
            let node = &self.0[*id];
            let class = schemas.class(&node.class);
            let passes_conditioning_on = items_of(&class["output"]).contains(&CONDITIONING.into());
            for input in schemas.inputs_of(node) {
                let here = Socket::new(id, &input.name);
                let source = self.source_of(&here);
                match (input.kind, input.last_name()) {
                    ("LATENT", _) if source.is_some_and(|(_, from)| from.class == node.class) => {
                        ends.refiners.insert(id);
                    }
                    (CONDITIONING, _) if passes_conditioning_on => {}
                    (CONDITIONING, "cond2") => ends.second.push(here),
                    (CONDITIONING, name) if name.contains("negative") => ends.negative.push(here),
                    (CONDITIONING, _) => ends.positive.push(here),
                    // Nodes for hosted models take their texts themselves.
                    ("STRING", "negative_prompt") => ends.negative.push(here),
                    ("STRING", _) if passes_conditioning_on => {}
                    ("STRING", "prompt" | "positive_prompt" | "text_prompt") => {
                        ends.positive.push(here);
                    }
                    ("STRING", "text") if class["api_node"] == true => ends.plain.push(here),
                    _ => {}
                }
            }
        }
        ends
    }

    fn is_promoted(&self, text: &Socket) -> bool {
        self.input(text).is_some_and(|input| input.is_promoted)
    }

    fn prompts_behind<'a>(
        &self,
        ends: impl Iterator<Item = &'a Socket>,
        schemas: &Schemas,
    ) -> BTreeSet<Socket> {
        let starts = self.texts_behind(ends.cloned().collect(), Reach::FirstText, schemas);
        let starts = Vec::from_iter(starts);
        if starts.len() > MAX_PROMPTS_APART {
            return self.texts_behind(starts, Reach::AllPieces, schemas);
        }
        let mut prompts = BTreeSet::new();
        for start in starts {
            let mut pieces = self.texts_behind(vec![start], Reach::AllPieces, schemas);
            self.drop_fixed_pieces(&mut pieces);
            prompts.extend(pieces);
        }
        prompts
    }

    /// Of the pieces that make up one prompt, keeps those that a person is meant to type.
    fn drop_fixed_pieces(&self, pieces: &mut BTreeSet<Socket>) {
        let title = |piece: &Socket| {
            let title = self.0[&piece.node].title.as_deref();
            title.unwrap_or_default().to_lowercase()
        };
        let is_preamble = |piece: &Socket| {
            let text = self.input(piece).and_then(|input| input.value.as_str());
            text.is_some_and(|text| text.trim_start().starts_with("You are "))
        };
        narrow(pieces, |piece| self.is_promoted(piece));
        narrow(pieces, |piece| !is_preamble(piece));
        // A text with a node to itself is there to be typed in.
        narrow(pieces, |piece| piece.input == "value");
        narrow(pieces, |piece| {
            !FIXED_TEXT_WORDS
                .iter()
                .any(|word| title(piece).contains(word))
        });
        narrow(pieces, |piece| title(piece).contains("user"));
    }

    fn texts_behind(
        &self,
        mut pending: Vec<Socket>,
        reach: Reach,
        schemas: &Schemas,
    ) -> BTreeSet<Socket> {
        let mut texts = BTreeSet::new();
        let mut seen = HashSet::new();
        while let Some(place) = pending.pop() {
            let Some(input) = self.input(&place) else {
                continue;
            };
            let Some((from, slot)) = input.link() else {
                if input.value.is_string() {
                    texts.insert(place);
                }
                continue;
            };
            let Some(node) = self.0.get(from) else {
                continue;
            };
            // Zeroed conditioning holds no text, although its link leads to the positive one.
            if node.class == "ConditioningZeroOut" {
                continue;
            }
            let class = schemas.class(&node.class);
            if reach == Reach::FirstText && class["output"][slot] == "STRING" {
                texts.insert(place);
            } else if seen.insert((from, slot)) {
                let inputs = schemas.inputs_of(node);
                let carriers = carriers(&class["output_name"][slot], &inputs);
                pending.extend(carriers.iter().map(|input| Socket::new(from, &input.name)));
            }
        }
        texts
    }
}

/// How far back a search for texts goes.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// Through conditioning, to each input that gets a whole prompt.
    FirstText,
    AllPieces,
}

/// Keeps the texts that fit, unless none does.
fn narrow(texts: &mut BTreeSet<Socket>, fits: impl Fn(&Socket) -> bool) {
    if texts.iter().any(&fits) {
        texts.retain(fits);
    }
}

/// The inputs whose text goes into this output of a node.
fn carriers<'a, 'b>(output: &Value, inputs: &'a [Declared<'b>]) -> Vec<&'a Declared<'b>> {
    let is_text = |input: &Declared<'_>| input.kind == "STRING";
    let rules: [&dyn Fn(&Declared<'_>) -> bool; 5] = [
        &|input| input.kind == CONDITIONING && *output == input.name,
        &|input| input.kind == CONDITIONING,
        &|input| is_text(input) && matches!(&*input.name, "prompt" | "tags" | "caption"),
        &|input| {
            let is_prose = input.is("multiline") || input.name == "value";
            is_text(input) && is_prose && !matches!(&*input.name, "find" | "regex_pattern")
        },
        // A switch passes on one of its inputs.
        &|input| matches!(input.kind, "*" | "COMFY_MATCHTYPE_V3"),
    ];
    for rule in rules {
        let found: Vec<_> = inputs.iter().filter(|input| rule(input)).collect();
        if !found.is_empty() {
            return found;
        }
    }
    Vec::new()
}
