//! Reading, measuring and hashing JSON.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A parsed value takes far more memory than its text, so the count is limited as well as the size.
const MAX_VALUES: usize = 500_000;

/// Parses a caller's JSON, or says what is wrong with it. serde_json refuses nesting beyond 128
/// levels.
pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    check_size(text)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(text);
    if malformed {
        return Err("it is not UTF-8 text".to_owned());
    }
    let mut reader = serde_json::Deserializer::from_str(&text);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        if error.inner().is_data() {
            error.to_string()
        } else {
            error.inner().to_string()
        }
    })?;
    reader.end().map_err(|error| error.to_string())?;
    Ok(value)
}

pub(crate) fn check_size(text: &[u8]) -> Result<(), String> {
    if text.len() > MAX_VALUES && separators(text) > MAX_VALUES {
        return Err(format!("it holds more than {MAX_VALUES} values"));
    }
    Ok(())
}

fn separators(text: &[u8]) -> usize {
    let mut in_string = false;
    let mut escaped = false;
    let mut count = 0;
    for byte in text {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b':' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// The size of `value` as compact JSON.
pub(crate) fn len(value: &(impl Serialize + ?Sized)) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

/// Whether `value` takes more than `limit` bytes as compact JSON. Most are so far below that they
/// need no writing out.
pub(crate) fn exceeds(value: &Value, limit: usize) -> bool {
    fn at_most(value: &Value) -> usize {
        // An escape has six bytes, and 32 are room for a number, or for quotes, brackets and
        // separators.
        32 + match value {
            Value::String(text) => 6 * text.len(),
            Value::Array(items) => items.iter().map(at_most).sum(),
            Value::Object(fields) => fields
                .iter()
                .map(|(name, field)| 6 * name.len() + at_most(field))
                .sum(),
            Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        }
    }
    at_most(value) > limit && len(value) > limit
}

pub(crate) fn hash(value: &(impl Serialize + ?Sized)) -> blake3::Hash {
    // Streamed, since the plan of a large undo has megabytes of JSON.
    let mut hasher = blake3::Hasher::new();
    let buffered = std::io::BufWriter::with_capacity(1024, &mut hasher);
    drop(serde_json::to_writer(buffered, value));
    hasher.finalize()
}

/// Empty if the field is missing.
pub(crate) fn text_of(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// Empty if the field is missing.
pub(crate) fn items_of(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}

/// Text without its quotes, and any other value as JSON.
pub(crate) fn unquoted(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
