//! Files that would take a parser's memory or time, or crash it.

use std::io::{Cursor, Read};

use proptest::prelude::*;
use proptest::sample::Index;

use super::make::*;
use super::*;

/// A blank cell that is repeated trillions of times, which takes time and no memory.
pub fn endless_sheet() -> Vec<u8> {
    let row = "<table:table-row table:number-rows-repeated='4000000000'>\
        <table:table-cell table:number-columns-repeated='9000' office:value-type='string'>\
        <text:p> </text:p></table:table-cell></table:table-row>";
    odf(
        "spreadsheet",
        "",
        &format!("<table:table table:name='A'>{row}</table:table>"),
    )
}

/// The process that parses, which is a helper's child.
fn parser_of(booth: &Booth) -> Option<i32> {
    let helpers = children_of(booth.pid());
    helpers
        .iter()
        .find_map(|helper| live_children_of(helper.unsigned_abs()).pop())
}

fn filters_of(status: &str) -> u32 {
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("Seccomp_filters:"));
    line.unwrap().trim().parse().unwrap()
}

#[test]
fn a_parser_is_confined_and_ends_at_its_time_cap_while_other_calls_go_on() {
    let booth = Booth::with("documents.timeout_secs = 3");
    booth.write("endless.ods", endless_sheet());
    booth.write("a.docx", docx(&paragraph("Quick")));
    let status_of = |pid: String| std::fs::read_to_string(format!("/proc/{pid}/status")).ok();
    let inherited = filters_of(&status_of(booth.pid().to_string()).unwrap());
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| {
            booth
                .agent
                .call("read_file", json!({"path": "endless.ods"}))
        });
        wait_until("the parser has its filter", || {
            let status = parser_of(&booth).and_then(|parser| status_of(parser.to_string()));
            status.is_some_and(|status| filters_of(&status) > inherited)
        });
        assert_eq!(markdown(&booth, "a.docx"), "Quick\n");
        let refusal = slow.join().unwrap();
        assert_has(refusal.refused(504, "timeout"), "documents.timeout_secs");
    });
    wait_until("the parser is gone", || parser_of(&booth).is_none());
}

#[test]
fn a_parser_ends_with_its_call_and_with_the_daemon() {
    let booth = Booth::start();
    booth.write("endless.ods", endless_sheet());
    let start = || {
        let body = json!({"path": "endless.ods"}).to_string();
        let head = format!(
            "POST /v1/tools/read_file/call HTTP/1.1\r\nContent-Length: {}",
            body.len()
        );
        let connection = booth.agent.send_raw(&head, body.as_bytes());
        (
            connection,
            eventually("a parser runs", || parser_of(&booth)),
        )
    };
    let (connection, parser) = start();
    drop(connection);
    wait_until("the first parser is gone", || !is_alive(parser));
    let (_connection, parser) = start();
    let _setup = booth.crash();
    wait_until("the second parser is gone", || !is_alive(parser));
}

#[test]
fn the_caps_on_memory_and_text_fail_one_call_and_name_their_settings() {
    let booth = Booth::with("documents = { max_memory_mb = 128, max_text_mb = 1 }");
    booth.write("heavy.docx", docx(&"<w:p><w:r/></w:p>".repeat(900_000)));
    let row = format!("<row>{}</row>", text_cell(&"x".repeat(1000)));
    booth.write("long.xlsx", xlsx(&[("name='A'", &row.repeat(2000))]));
    booth.write("a.docx", docx(&paragraph("Light")));
    for (path, setting) in [
        ("heavy.docx", "documents.max_memory_mb"),
        ("long.xlsx", "documents.max_text_mb"),
    ] {
        let refusal = booth.agent.call("read_file", json!({"path": path}));
        assert_has(refusal.refused(413, "too_large"), setting);
        assert_eq!(markdown(&booth, "a.docx"), "Light\n");
    }
}

/// Its sheet is `megabytes` of spaces. With `claimed`, the archive gives another size for it.
fn bomb(megabytes: usize, claimed: Option<u32>) -> Vec<u8> {
    let sound = xlsx(&[("name='A'", "")]);
    let mut sound = zip::ZipArchive::new(Cursor::new(sound)).unwrap();
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..sound.len() {
        let entry = sound.by_index(index).unwrap();
        if !entry.name().contains("worksheets") {
            archive.raw_copy_file(entry).unwrap();
        }
    }
    let options = zip::write::SimpleFileOptions::default().compression_level(Some(3));
    archive.start_file("xl/worksheets/1.xml", options).unwrap();
    std::io::copy(
        &mut std::io::repeat(b' ').take((megabytes as u64) << 20),
        &mut archive,
    )
    .unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    if let Some(size) = claimed {
        let last_header = memchr::memmem::rfind(&bytes, b"PK\x01\x02").unwrap();
        bytes[last_header + 24..][..4].copy_from_slice(&size.to_le_bytes());
    }
    bytes
}

#[test]
fn a_small_archive_that_unpacks_to_gigabytes_is_refused() {
    let booth = Booth::with("documents.max_memory_mb = 128");
    booth.write("honest.xlsx", bomb(size(300, 3000), None));
    booth.write("lying.xlsx", bomb(size(300, 3000), Some(100)));
    let honest = booth
        .agent
        .call("read_file", json!({"path": "honest.xlsx"}));
    assert_has(honest.refused(413, "too_large"), "over 100 times its size");
    let lying = booth.agent.call("read_file", json!({"path": "lying.xlsx"}));
    assert_has(lying.refused(422, "not_text"), "larger than its declared");
    assert!(booth.memory("VmHWM") < 150_000);
}

#[test]
fn a_long_sheet_and_a_long_pdf_fit_in_little_memory() {
    let booth = Booth::with(&format!("documents.max_memory_mb = 128\n{NO_RATE_LIMITS}"));
    let count = size(50_000, 500_000);
    let row = |number| format!("<row><c><v>{number}</v></c>{}</row>", text_cell("widget"));
    let rows: String = (1..=count).map(row).collect();
    booth.write("long.xlsx", xlsx(&[("name='A'", &rows)]));
    booth.write("long.pdf", pdf_of_sentences(1000));
    let end = read(&booth, json!({"path": "long.xlsx", "offset": -2}));
    assert_eq!(end["content"], format!("| {count} | widget |\n\n"));
    assert_eq!(end["sheets"][0]["rows"], count);
    assert_has(
        read(&booth, json!({"path": "long.pdf", "pages": "1000"})),
        "leaf 1000 of",
    );
}

#[derive(Debug)]
enum Damage {
    Cut(Index),
    Overwrite(Vec<(Index, u8)>),
    /// Inside one entry of an archive, where its checksum does not give it away.
    InEntry(Index, Vec<(Index, u8)>),
}

impl Damage {
    fn any() -> impl Strategy<Value = Self> {
        let bytes = || prop::collection::vec(any::<(Index, u8)>(), 1..12);
        prop_oneof![
            1 => any::<Index>().prop_map(Self::Cut),
            2 => bytes().prop_map(Self::Overwrite),
            3 => (any::<Index>(), bytes()).prop_map(|(entry, bytes)| Self::InEntry(entry, bytes)),
        ]
    }

    fn apply(&self, sound: &[u8]) -> Vec<u8> {
        let overwritten = |mut bytes: Vec<u8>, changes: &[(Index, u8)]| {
            for (place, byte) in changes
                .iter()
                .filter(|_| !bytes.is_empty())
                .collect::<Vec<_>>()
            {
                *place.get_mut(&mut bytes) = *byte;
            }
            bytes
        };
        match (self, zip::ZipArchive::new(Cursor::new(sound))) {
            (Self::Cut(place), _) => sound[..place.index(sound.len())].to_vec(),
            (Self::InEntry(chosen, changes), Ok(mut archive)) => {
                let mut entries = Vec::new();
                for index in 0..archive.len() {
                    let mut entry = archive.by_index(index).unwrap();
                    let mut bytes = Vec::new();
                    entry.read_to_end(&mut bytes).unwrap();
                    entries.push((entry.name().to_owned(), bytes));
                }
                let (_, bytes) = chosen.get_mut(&mut entries);
                *bytes = overwritten(std::mem::take(bytes), changes);
                zip(&entries)
            }
            (Self::Overwrite(changes) | Self::InEntry(_, changes), _) => {
                overwritten(sound.to_vec(), changes)
            }
        }
    }
}

/// Each damaged copy gets a result, or a refusal that blames the file.
pub fn read_damaged_copies(samples: &[(String, Vec<u8>)], cases: usize) {
    let booth = Booth::with(&format!("documents.timeout_secs = 15\n{NO_RATE_LIMITS}"));
    booth.write("plain.txt", "Still here");
    let cases = seeded(cases as u32).run(&(any::<Index>(), Damage::any()), |(sample, damage)| {
        let (name, sound) = sample.get(samples);
        booth.write(name, damage.apply(sound));
        let answer = booth
            .agent
            .call("read_file", json!({"path": name, "as_text": true}));
        let is_clear = match answer.json["code"].as_str() {
            None => answer.json["output"]["content"].is_string(),
            Some("not_text" | "too_large" | "timeout") => answer.text.contains(name),
            Some(_) => false,
        };
        prop_assert!(is_clear, "{name}: {}", answer.text);
        prop_assert_eq!(markdown(&booth, "plain.txt"), "Still here");
        Ok(())
    });
    cases.unwrap();
}

#[test]
fn documents_that_are_cut_or_altered_get_a_result_or_a_clear_refusal() {
    let rows = format!("<row><c s='1'><v>45351</v></c>{}</row>", text_cell("a")).repeat(5);
    let samples = [
        (
            "a.pdf",
            pdf(&[text_at(72, 400, "Some words"), SCAN.to_owned()]),
        ),
        ("a.docx", docx(&paragraph("Some words").repeat(5))),
        ("a.xlsx", xlsx(&[("name='A'", &rows)])),
        ("a.pptx", pptx(&["One", "Two"])),
        ("a.odt", odf("text", "", "<text:p>Some words</text:p>")),
        ("a.epub", epub(["<p>One</p>", "<p>Two</p>"])),
    ];
    let samples = samples.map(|(name, bytes)| (name.to_owned(), bytes));
    read_damaged_copies(&samples, size(200, 5000));
}
