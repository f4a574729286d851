//! Keeping records and replies within their sizes.

use serde_json::{Map, Value, json};

use crate::contract::{DetachedMedia, json, text};
use crate::policy::Secrets;

/// How much of a value the log and the events keep: of each string, and of the whole.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    text: usize,
    whole: usize,
}

pub(super) const ARGUMENTS: Bounds = Bounds {
    text: 4096,
    whole: 16 * 1024,
};
pub(super) const OUTPUT: Bounds = Bounds {
    text: 512,
    whole: 2048,
};

/// Of each of a command's two streams, half from its start and half from its end.
const PRINTED_BYTES: usize = 4096;
const MIDDLE_MARK: &str = "\n[the middle is not kept]\n";

/// Ends an output that is plain text, and was cut.
const CUT_MARK: &str = "\n[cut at limits.max_output_kb]";

const USUAL_FIELDS: usize = 16;

/// Masking looks this far past the cut, so that the start of a secret is not left standing.
const LOOKAHEAD: usize = 256;

/// The start of `text`, masked, with an ellipsis where it was cut.
pub(super) fn masked_text(text: &str, max_bytes: usize, secrets: &Secrets) -> String {
    let seen = text::prefix(text, max_bytes + LOOKAHEAD);
    let masked = secrets.mask(seen);
    if seen.len() == text.len() {
        return text::shortened(&masked, max_bytes).into_owned();
    }
    let kept_bytes = masked.len().saturating_sub(LOOKAHEAD).min(max_bytes);
    [text::prefix(&masked, kept_bytes), "…"].concat()
}

/// What a command printed, masked before it is cut, since the end of a secret cannot be told from
/// other text.
pub(super) fn printed(text: &str, secrets: &Secrets) -> String {
    let masked = secrets.mask(text);
    if masked.len() <= PRINTED_BYTES {
        return masked.into_owned();
    }
    let start = text::prefix(&masked, PRINTED_BYTES / 2);
    let end = text::suffix(&masked, PRINTED_BYTES / 2);
    [start, MIDDLE_MARK, end].concat()
}

fn digest(whole: &str, prefix: &str) -> Value {
    json!({
        "prefix": prefix.trim_end_matches('…'),
        "length": whole.len(),
        "hash": blake3::hash(whole.as_bytes()).to_hex().as_str(),
    })
}

/// A copy with secrets masked, and with `{prefix, length, hash}` in place of what is too long.
pub(super) fn for_record(value: &Value, bounds: Bounds, secrets: &Secrets) -> Value {
    let mut room = bounds.whole.cast_signed();
    let kept = copy(value, bounds, secrets, &mut room);
    if room >= 0 {
        kept
    } else {
        digest(
            &value.to_string(),
            text::prefix(&kept.to_string(), bounds.whole / 2),
        )
    }
}

/// Stops once `room` is used up, so the cost follows the bound and not the value.
fn copy(value: &Value, bounds: Bounds, secrets: &Secrets, room: &mut isize) -> Value {
    *room -= 8;
    match value {
        Value::String(text) => {
            let kept = masked_text(text, bounds.text, secrets);
            *room -= kept.len().cast_signed();
            if text.len() <= bounds.text {
                kept.into()
            } else {
                digest(text, &kept)
            }
        }
        Value::Array(items) => {
            let mut kept = Vec::new();
            for item in items {
                if *room < 0 {
                    break;
                }
                kept.push(copy(item, bounds, secrets, room));
            }
            Value::Array(kept)
        }
        Value::Object(fields) => {
            let mut kept = Map::with_capacity(fields.len().min(USUAL_FIELDS));
            for (name, value) in fields {
                let name = masked_text(name, 128, secrets);
                *room -= name.len().cast_signed();
                if *room < 0 {
                    break;
                }
                kept.insert(name, copy(value, bounds, secrets, room));
            }
            Value::Object(kept)
        }
        scalar => scalar.clone(),
    }
}

/// Cuts an output that its tool left too large, the largest part first. Media does not count.
pub(super) fn fit_reply(output: &mut Value, cap: usize) {
    let media = DetachedMedia::take_from(output);
    if json::exceeds(output, cap) {
        cut_to(output, cap);
    }
    if let Some(media) = media {
        media.put_back(output);
    }
}

fn cut_to(output: &mut Value, cap: usize) {
    if let Value::Object(fields) = output {
        fields.insert("truncated".to_owned(), true.into());
    }
    let mut target = cap;
    if output.is_string() {
        // The mark's line end takes two bytes in JSON.
        target -= CUT_MARK.len() + 1;
    }
    loop {
        let excess = json::len(output).saturating_sub(target);
        if excess == 0 {
            break;
        }
        let has_shrunk = shrink(output, excess);
        if !has_shrunk {
            break;
        }
    }
    if let Value::String(text) = output {
        text.push_str(CUT_MARK);
    }
}

/// Says whether anything could be removed.
fn shrink(value: &mut Value, excess: usize) -> bool {
    match value {
        Value::String(text) if !text.is_empty() => {
            let budget = (json::len(text) - 2).saturating_sub(excess);
            let kept_bytes = text::json_prefix(text, budget).len();
            text.truncate(kept_bytes);
            true
        }
        Value::Array(items) => shrink_array(items, excess),
        Value::Object(fields) => shrink_object(fields, excess),
        _ => false,
    }
}

/// Items go from the end. The first is shrunk before it is removed.
fn shrink_array(items: &mut Vec<Value>, excess: usize) -> bool {
    match items.as_mut_slice() {
        [] => return false,
        [only] => {
            if !shrink(only, excess) {
                items.clear();
            }
        }
        _ => {
            let mut removed = 0;
            while removed < excess && items.len() > 1 {
                removed += items.pop().map_or(0, |item| json::len(&item) + 1);
            }
        }
    }
    true
}

fn shrink_object(fields: &mut Map<String, Value>, excess: usize) -> bool {
    let largest = fields
        .values_mut()
        .map(|field| (json::len(field), field))
        .max_by_key(|(size, _)| *size);
    if let Some((size, field)) = largest
        && size > 64
    {
        let has_shrunk = shrink(field, excess);
        if has_shrunk {
            return true;
        }
    }
    // The object is large by having many fields.
    let names = fields.keys().rev().filter(|name| *name != "truncated");
    let names: Vec<_> = names.cloned().collect();
    let mut removed = 0;
    for name in names {
        if removed >= excess {
            break;
        }
        let size = fields
            .swap_remove(&name)
            .map_or(0, |field| json::len(&field));
        // Two quotes, a colon and a comma go with each name.
        removed += name.len() + 4 + size;
    }
    removed > 0
}
