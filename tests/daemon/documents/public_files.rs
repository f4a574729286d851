//! Real documents from public projects. `DOCUMENT_FIXTURES` is their folder, and its `expected.json`
//! has, for each, the strings that its text holds in order, or the reason that it is refused.

use std::fs;
use std::path::PathBuf;

use super::*;

fn samples() -> Vec<(String, Vec<u8>, Value)> {
    let folder =
        PathBuf::from(std::env::var_os("DOCUMENT_FIXTURES").expect("DOCUMENT_FIXTURES is set"));
    let expected: serde_json::Map<String, Value> =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert_eq!(expected.len() + 1, fs::read_dir(&folder).unwrap().count());
    let with_bytes = |(name, expected): (String, Value)| {
        let bytes = fs::read(folder.join(&name)).unwrap();
        (name, bytes, expected)
    };
    expected.into_iter().map(with_bytes).collect()
}

/// Marks become spaces and not nothing, so that fused numbers do not pass.
fn without_marks(text: &str) -> String {
    let text = text.replace("<br>", " ").replace(['*', '\\', '`'], "");
    let words = text.split(|it: char| it == '|' || it.is_whitespace());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
#[ignore = "needs the public documents in DOCUMENT_FIXTURES"]
fn each_public_document_gives_what_is_expected() {
    let booth = Booth::start();
    for (name, bytes, expected) in samples() {
        booth.write(&name, bytes);
        let arguments = json!({"path": name, "as_text": true});
        if let Some(reason) = expected["refused"].as_str() {
            let refusal = booth.agent.call("read_file", arguments);
            assert_has(refusal.refused(422, "not_text").replace(&name, ""), reason);
        } else {
            let text = without_marks(&read_to_end(&booth, arguments));
            assert_in_order(&text, &texts(&expected["contains"], ""));
        }
    }
}

#[test]
#[ignore = "needs the public documents in DOCUMENT_FIXTURES"]
fn damaged_copies_of_the_public_documents_get_a_result_or_a_clear_refusal() {
    let samples: Vec<_> = samples()
        .into_iter()
        .map(|(name, bytes, _)| (name, bytes))
        .collect();
    super::caps::read_damaged_copies(&samples, size(300, 5000));
}
