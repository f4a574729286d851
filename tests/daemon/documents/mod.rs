mod caps;
mod fetched;
pub mod make;
mod office;
mod pdf;
mod public_files;
mod word;

use crate::support::*;

#[track_caller]
fn read(booth: &Booth, arguments: Value) -> Value {
    booth.agent.run("read_file", arguments)
}

#[track_caller]
fn markdown(booth: &Booth, path: &str) -> String {
    let output = read(booth, json!({"path": path, "as_text": true}));
    output["content"].as_str().unwrap().to_owned()
}

/// Follows each cursor, with nothing but the path beside it.
fn read_to_end(booth: &Booth, mut arguments: Value) -> String {
    let mut whole = String::new();
    loop {
        let output = read(booth, arguments.clone());
        whole += output["content"].as_str().unwrap();
        if output["next_cursor"].is_null() {
            return whole;
        }
        arguments = json!({"path": arguments["path"], "cursor": output["next_cursor"]});
    }
}

#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        let found = rest.split_once(piece);
        rest = found
            .unwrap_or_else(|| panic!("{piece:?} is missing or out of order in: {text}"))
            .1;
    }
}
