//! What a reply shows of much output.

use super::jobs::unconfined;
use crate::support::*;

const TWO_BARS: &str = r#"bar() { for n in $(seq 4000); do printf '\r%s [##########] %d/4000' "$1" $n; done; echo; }
bar fetching; echo 'warning: the cache is stale'; bar building"#;

#[test]
fn progress_bars_collapse_so_that_a_warning_between_them_survives() {
    let (_booth, agent) = unconfined("");
    let output = sh(&agent, TWO_BARS);
    assert_eq!(
        output["stdout"],
        "fetching [##########] 4000/4000\nwarning: the cache is stale\nbuilding [##########] 4000/4000\n"
    );
    assert_eq!(output["truncated"], false);
    assert_has(&output["note"], "last frame");
}

#[test]
fn output_that_fits_stays_exact() {
    let (_booth, agent) = unconfined("");
    let output = sh(&agent, r"printf 'a\rb\r\n\033[1m'");
    assert_eq!(output["stdout"], "a\rb\r\n\x1b[1m");
    assert_eq!(output["note"], Value::Null);
}

#[test]
fn what_was_cut_out_of_the_middle_can_be_read_from_the_notes_cursor() {
    // Most of it is beyond what is kept in memory.
    let (_booth, agent) = unconfined("commands.max_job_output_kb = 64");
    let output = sh(&agent, "seq 100000");
    let (start, _) = output["stdout"]
        .as_str()
        .unwrap()
        .split_once("\n[…")
        .unwrap();
    let quoted: Vec<_> = output["note"].as_str().unwrap().split('"').collect();
    let mut text = start.to_owned();
    let mut cursor = json!(quoted[3]);
    while !cursor.is_null() {
        let mut page = agent.run("read_job", json!({"job_id": quoted[1], "cursor": cursor}));
        text += page["stdout"].as_str().unwrap();
        cursor = page["next_cursor"].take();
    }
    let expected: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    assert!(
        text == expected,
        "{} of {} bytes",
        text.len(),
        expected.len()
    );
}
