use base64::Engine;

use super::make::{SCAN, pdf, pdf_of_sentences, text_at};
use super::*;

#[test]
fn pages_are_numbered_and_can_be_chosen() {
    let booth = Booth::start();
    booth.write("book.pdf", pdf_of_sentences(5));
    let whole = read(&booth, json!({"path": "book.pdf"}));
    assert_eq!(whole["format"], "pdf");
    assert_eq!(whole["pages"], 5);
    assert_in_order(
        whole["content"].as_str().unwrap(),
        &[
            "<!-- Page 1 -->",
            "leaf 1 of",
            "<!-- Page 5 -->",
            "leaf 5 of",
        ],
    );
    let chosen = read(&booth, json!({"path": "book.pdf", "pages": "4-9, 2"}));
    let content = chosen["content"].as_str().unwrap();
    assert_in_order(content, &["leaf 2 of", "leaf 4 of", "leaf 5 of"]);
    assert_lacks(content, "leaf 3 of");
    assert_has(
        read(&booth, json!({"path": "book.pdf", "pages": 3})),
        "leaf 3 of",
    );

    for (arguments, cause) in [
        (
            json!({"path": "book.pdf", "pages": "6"}),
            "ends with page 5",
        ),
        (
            json!({"path": "book.pdf", "pages": "two"}),
            "no list of pages",
        ),
        (
            json!({"path": "book.pdf", "sheet": "A"}),
            "has pages and no sheets",
        ),
    ] {
        let refusal = booth.agent.call("read_file", arguments);
        assert_has(refusal.refused(422, "invalid_arguments"), cause);
    }
}

#[test]
fn a_cursor_keeps_to_the_chosen_pages() {
    let booth = Booth::with("limits.max_output_kb = 2");
    booth.write("book.pdf", pdf_of_sentences(120));
    let text = read_to_end(&booth, json!({"path": "book.pdf", "pages": "3-50,100-110"}));
    let leaves: Vec<usize> = text
        .split("on leaf ")
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap().parse().unwrap())
        .collect();
    assert_eq!(leaves, Vec::from_iter((3..=50).chain(100..=110)));
}

#[test]
fn paging_needs_no_parser_until_the_file_changes() {
    let booth = Booth::with("limits.max_output_kb = 2");
    booth.write("book.pdf", pdf_of_sentences(60));
    let first = read(&booth, json!({"path": "book.pdf"}));
    // Another conversion would have to start a helper.
    for helper in children_of(booth.pid()) {
        kill(helper);
    }
    let cursor = &first["next_cursor"];
    assert_has(
        read(&booth, json!({"path": "book.pdf", "cursor": cursor})),
        "leaf",
    );
    assert_has(
        read(&booth, json!({"path": "book.pdf", "pages": "60"})),
        "leaf 60",
    );
    assert_eq!(live_children_of(booth.pid()), [0; 0]);

    booth.write(
        "book.pdf",
        pdf(&[text_at(72, 400, "The second edition is shorter.")]),
    );
    assert_has(markdown(&booth, "book.pdf"), "second edition");
    let stale = booth
        .agent
        .call("read_file", json!({"path": "book.pdf", "cursor": cursor}));
    assert_has(stale.refused(409, "conflict"), "has changed");
}

#[test]
fn a_scanned_page_is_named_and_drawn_and_costs_no_other() {
    let booth = Booth::start();
    let pages = [
        text_at(72, 400, "The letter begins here."),
        SCAN.to_owned(),
        String::new(),
        text_at(72, 400, "And here it ends."),
    ];
    booth.write("mixed.pdf", pdf(&pages));
    let whole = read(&booth, json!({"path": "mixed.pdf"}));
    assert_in_order(
        whole["content"].as_str().unwrap(),
        &[
            "begins here",
            "Page 2: scanned",
            "Page 3: blank",
            "here it ends",
        ],
    );
    assert_eq!(whole["scanned_pages"], json!([2]));
    assert_has(&whole["note"], "page 2");
    assert_eq!(whole.get("media"), None);

    let viewer = booth.token(json!({"name": "viewer", "inline_media": true}));
    let page = viewer.run("read_file", json!({"path": "mixed.pdf", "pages": "2"}));
    let data_url = page["media"][0]["data_url"].as_str().unwrap();
    let base64 = data_url.strip_prefix("data:image/jpeg;base64,").unwrap();
    let jpeg = base64::prelude::BASE64_STANDARD.decode(base64).unwrap();
    let picture = image::load_from_memory(&jpeg).unwrap().into_luma8();
    assert_eq!(picture.height(), 2000);
    assert!(picture.get_pixel(100, 1000)[0] < 30);
    assert!(picture.get_pixel(1400, 1000)[0] > 225);
    let link = page["media"][0]["url"].as_str().unwrap();
    assert_eq!(Client::new(link, "").get("").bytes, jpeg);
}

#[test]
fn any_page_can_be_drawn_and_a_reply_has_at_most_four() {
    let booth = Booth::start();
    booth.write("book.pdf", pdf_of_sentences(6));
    let output = read(
        &booth,
        json!({"path": "book.pdf", "pages": "2-6", "as_image": true}),
    );
    assert_eq!(output["media"].as_array().unwrap().len(), 4);
    assert_has(&output["note"], "pages \\\"6\\\"");
}

#[test]
fn a_pdf_with_no_text_says_so_and_how_to_see_it() {
    let booth = Booth::start();
    booth.write("scan.pdf", pdf(&[SCAN.to_owned(), SCAN.to_owned()]));
    let refusal = booth.agent.call("read_file", json!({"path": "scan.pdf"}));
    assert_in_order(
        &refusal.refused(422, "not_text"),
        &["no text", "pages 1-2", "pages \"1\""],
    );
}

#[test]
fn the_unseen_text_over_a_scan_is_read() {
    let booth = Booth::start();
    let layer = "BT 3 Tr /F 10 Tf 72 400 Td (What the scanner recognised on this page) Tj ET";
    booth.write("scan.pdf", pdf(&[format!("{SCAN}{layer}")]));
    assert_has(
        markdown(&booth, "scan.pdf"),
        "What the scanner recognised on this page",
    );
}

#[test]
fn two_columns_are_read_one_after_the_other() {
    let booth = Booth::start();
    let mut page = String::new();
    for line in 0..30 {
        for (x, side) in [(60, "western"), (330, "eastern")] {
            let text = format!("The {side} column goes on with its sentence {line}.");
            page += &text_at(x, 700 - 12 * line, &text);
        }
    }
    booth.write("paper.pdf", pdf(&[page]));
    assert_in_order(
        &markdown(&booth, "paper.pdf"),
        &[
            "western column goes on with its sentence 29",
            "eastern column goes on with its sentence 0",
        ],
    );
}

#[test]
fn the_numbers_of_a_wide_table_stay_apart_and_in_their_rows() {
    let booth = Booth::start();
    let mut page = text_at(20, 750, "Counts by district");
    let mut rows = Vec::new();
    for row in 0..20 {
        let y = 700 - 12 * row;
        page += &text_at(20, y, &format!("District {row}"));
        let digits: String = (0..16)
            .map(|column| ((row + column) % 10).to_string())
            .collect();
        // Spreadsheets print narrow columns as one string, with wide spacing between its characters.
        page += &format!("q BT /F 10 Tf 25 Tc 90 {y} Td ({digits}) Tj ET Q\n");
        let cells: String = digits.chars().map(|digit| format!(" {digit} |")).collect();
        rows.push(format!("| District {row} |{cells}\n"));
    }
    page += &text_at(20, 300, "A remark below the table.");
    booth.write("wide.pdf", pdf(&[page]));
    let text = markdown(&booth, "wide.pdf");
    assert_in_order(&text, &Vec::from_iter(rows.iter().map(String::as_str)));
    assert_in_order(
        &text,
        &["Counts by district", "District 19", "A remark below"],
    );
}
