use std::io::Write;

use proptest::prelude::*;

use crate::support::*;

pub fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}"
        .encode_utf16()
        .chain(text.encode_utf16())
        .flat_map(to_bytes)
        .collect()
}

/// Follows `next_cursor` to the end.
fn read_all(agent: &Client, mut arguments: Value) -> String {
    let mut text = String::new();
    loop {
        let mut output = agent.run("read_file", arguments.clone());
        text += output["content"].as_str().unwrap();
        if output["truncated"] == false {
            return text;
        }
        arguments["cursor"] = output["next_cursor"].take();
    }
}

#[test]
fn any_range_in_any_encoding_gives_exactly_those_lines() {
    let booth = Booth::with(&NO_RATE_LIMITS.replace('{', "{ max_output_kb = 1,"));
    // U+010A and U+0A0A hold the byte of a line end in UTF-16.
    let line = prop_oneof![4 => "[a€\"\u{10a}\u{a0a}😀\t]{0,30}\r?\n", 1 => "[€😀\\\\]{300,400}\n"];
    let files = (
        prop::collection::vec(line, 0..25),
        "[a€]{0,3}",
        0..4,
        -30..30i64,
        prop::option::of(1..30usize),
    );
    let check =
        |(lines, end, encoding, offset, limit): (Vec<String>, String, i32, i64, Option<usize>)| {
            let text = lines.concat() + &end;
            let encodings = [
                text.clone().into(),
                format!("\u{feff}{text}").into(),
                utf16(&text, u16::to_le_bytes),
                utf16(&text, u16::to_be_bytes),
            ];
            booth.write("f", &encodings[encoding as usize]);
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            let first = if offset < 0 {
                lines.len() as i64 + offset
            } else {
                offset - 1
            };
            let expected: String = lines
                .iter()
                .skip(first.max(0) as usize)
                .take(limit.unwrap_or(usize::MAX))
                .copied()
                .collect();
            prop_assert_eq!(
                read_all(
                    &booth.agent,
                    json!({"path": "f", "offset": offset, "limit": limit})
                ),
                expected
            );
            Ok(())
        };
    seeded(150).run(&files, check).unwrap();
}

#[test]
fn next_offset_continues_from_either_end() {
    let booth = Booth::start();
    booth.write("f", "1\n2\n3\n4\n");
    let read = |offset: i64| {
        booth.agent.run(
            "read_file",
            json!({"path": "f", "offset": offset, "limit": 2}),
        )
    };
    assert_eq!(
        [
            &read(1)["next_offset"],
            &read(-3)["next_offset"],
            &read(-9)["next_offset"],
            &read(3)["next_offset"]
        ],
        [&json!(3), &json!(-1), &json!(3), &Value::Null]
    );
    assert_has(&read(9)["note"], "ends before");
}

#[test]
fn a_long_line_is_cut_on_a_character_and_its_rest_can_be_reached() {
    let booth = Booth::start();
    booth.write("f", "€".repeat(100_000));
    let first = booth.agent.call("read_file", json!({"path": "f"}));
    assert!(first.text.len() <= 64 * 1024);
    assert_eq!(first.json["output"]["truncated"], true);
    assert_eq!(
        read_all(&booth.agent, json!({"path": "f"})),
        "€".repeat(100_000)
    );
    booth.write("f", format!("x{}", "€".repeat(100_000)));
    booth
        .agent
        .call(
            "read_file",
            json!({"path": "f", "cursor": first.json["output"]["next_cursor"]}),
        )
        .refused(409, "conflict");
}

#[test]
fn lines_of_a_huge_log_come_in_constant_memory() {
    let booth = Booth::start();
    let mut log = std::io::BufWriter::new(std::fs::File::create(booth.path("big.log")).unwrap());
    let line = |number: u32| format!("{number:099}\n");
    (1..=1_000_000).for_each(|number| log.write_all(line(number).as_bytes()).unwrap());
    log.flush().unwrap();
    assert_has(
        booth
            .agent
            .call("read_file", json!({"path": "big.log"}))
            .refused(413, "too_large"),
        "offset and limit",
    );
    let before = booth.memory("VmHWM");
    for offset in [500_000, -500_001] {
        let read = booth.agent.run(
            "read_file",
            json!({"path": "big.log", "offset": offset, "limit": 3}),
        );
        assert_eq!(
            read["content"],
            [500_000, 500_001, 500_002].map(line).concat()
        );
    }
    assert!(booth.memory("VmHWM") - before < 10_000);
}

#[test]
fn other_encodings_must_be_named_and_binary_files_are_refused() {
    let booth = Booth::start();
    booth.write("latin", b"caf\xE9 n=1");
    booth.write("program", b"\x7fELF\0\0\0");
    assert_has(
        booth
            .agent
            .call("read_file", json!({"path": "latin"}))
            .refused(422, "not_text"),
        "encoding",
    );
    assert_eq!(
        booth.agent.run(
            "read_file",
            json!({"path": "latin", "encoding": "windows-1252"})
        )["content"],
        "café n=1"
    );
    booth
        .agent
        .call("read_file", json!({"path": "latin", "encoding": "klingon"}))
        .refused(422, "invalid_arguments");
    assert_has(
        booth
            .agent
            .call("read_file", json!({"path": "program"}))
            .refused(422, "not_text"),
        "binary",
    );
    assert_has(
        booth
            .agent
            .call("read_file", json!({"path": "."}))
            .refused(422, "invalid_arguments"),
        "list_files",
    );
}

#[test]
fn an_image_is_media_and_is_inline_only_for_tokens_that_ask() {
    let booth = Booth::with("limits.max_output_kb = 1");
    booth.write("a.png", [png(), vec![0; 5000]].concat());
    booth.write("GIF.txt", "GIF89a is a format");
    let media = &booth.agent.run("read_file", json!({"path": "a.png"}))["media"][0];
    assert_eq!(
        (
            &media["media_kind"],
            &media["mime_type"],
            media.get("data_url")
        ),
        (&json!("image"), &json!("image/png"), None)
    );
    let inline = booth
        .token(json!({"name": "seeing", "inline_media": true}))
        .run("read_file", json!({"path": "a.png"}));
    let url = inline["media"][0]["data_url"].as_str().unwrap();
    assert!(url.starts_with("data:image/png;base64,iVBOR"));
    assert!(url.len() > 6000);
    assert_eq!(
        booth.agent.run("read_file", json!({"path": "GIF.txt"}))["content"],
        "GIF89a is a format"
    );
}
