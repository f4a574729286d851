use base64::Engine;

use super::make::{SCAN, annotated_pdf, pdf, pdf_of_sentences, text_at};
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

fn terms() -> String {
    let line = |number: usize| {
        text_at(
            72,
            600 - 14 * number,
            "These terms apply to the invoice and to its payment.",
        )
    };
    (0..20).map(line).collect()
}

#[test]
fn short_numbers_are_not_taken_for_the_number_of_the_page() {
    let booth = Booth::start();
    let head = text_at(72, 770, "Invoice number") + &text_at(72, 750, "4711");
    let foot = text_at(300, 80, "Total due") + &text_at(500, 80, "480");
    let alone = text_at(72, 700, "Units shipped") + &text_at(72, 650, "480");
    let column = (0..54_usize).map(|row| text_at(72, 770 - 14 * row, &(300 + row).to_string()));
    booth.write(
        "a.pdf",
        pdf(&[
            head + &terms() + &foot,
            terms() + &foot,
            column.collect(),
            alone + &terms(),
        ]),
    );
    let page = |number| read_to_end(&booth, json!({"path": "a.pdf", "pages": number}));
    assert_in_order(
        &page(1),
        &["Invoice number", "4711", "These terms", "Total due", "480"],
    );
    assert!(
        page(2).ends_with("payment.\n\nTotal due 480\n\n"),
        "{}",
        page(2)
    );
    assert_in_order(&page(4), &["Units shipped", "480", "These terms"]);
    let numbers: Vec<_> = (300..354).map(|number| number.to_string()).collect();
    assert_in_order(
        &page(3),
        &Vec::from_iter(numbers.iter().map(String::as_str)),
    );
}

#[test]
fn what_is_filled_in_stands_beside_its_label() {
    let booth = Booth::start();
    let labels = [
        (72, 600, "Name:"),
        (92, 560, "Married"),
        (92, 540, "Single"),
    ];
    let page = labels.map(|(x, y, label)| text_at(x, y, label)).concat();
    let annotations = "<< /Subtype /Widget /Parent << /FT /Tx /V <FEFF005A006F00EB> >> /Rect [200 595 400 613] >> \
        << /Subtype /Widget /FT /Btn /AS /Yes /Rect [72 558 84 570] >> \
        << /Subtype /Widget /FT /Btn /AS /Off /Rect [72 538 84 550] >> \
        << /Subtype /Widget /FT /Tx /F 2 /V (Unseen) /Rect [72 500 200 520] >> \
        << /Subtype /FreeText /Contents (Paid\\rin cash) /Rect [72 400 200 420] >> \
        << /Subtype /Text /Contents (Check this) /Rect [72 300 92 320] >>";
    booth.write("form.pdf", annotated_pdf(&[page], annotations));
    assert_eq!(
        markdown(&booth, "form.pdf"),
        "<!-- Page 1 -->\n\nName: | Zoë\n☑ | Married\n☐ | Single\nPaid in cash\n\n> Comment: Check this\n\n"
    );
}

#[test]
fn a_stamp_at_its_edge_does_not_pass_for_a_scans_text() {
    let booth = Booth::start();
    let stamp = "Case 1:24-cv-01234 Document 17 Filed 03/04/24 Page 2 of 30 Envelope 8F3A1C22-9B7D";
    let stamps = [780, 768, 756, 20].map(|y| text_at(20, y, stamp)).concat();
    let file = String::from_utf8(pdf(&[format!("{SCAN}{stamps}")])).unwrap();
    // As many pixels as a scan has, in as many bytes as the file's offsets count on.
    let file = file.replace(
        "/Width 2 /Height 1 /ColorSpace /DeviceGray",
        "/Width 1700/Height 2200/ColorSpace/G      ",
    );
    booth.write("a.pdf", file);
    assert_eq!(
        read(&booth, json!({"path": "a.pdf"}))["scanned_pages"],
        json!([1])
    );
}
