use std::io::{Cursor, Write};

use super::make::*;
use super::*;

fn budget() -> Vec<u8> {
    let rows = format!(
        "<row>{}{}</row>\
         <row><c s='1'><v>45351</v></c><c s='2'><v>0.125</v></c><c s='3'><v>3.14159</v></c>\
         <c s='4'><v>501</v></c><c t='b'><v>1</v></c><c t='e'><v>#DIV/0!</v></c></row>\
         <row r='9'><c r='B9'><f>SUM(C2:C8)</f><v/></c><c r='C9'><f>1+1</f><v>2</v></c></row>",
        text_cell("a|b"),
        text_cell("two\nlines"),
    );
    let secret = format!("<row>{}</row>", text_cell("Out of sight"));
    xlsx(&[
        ("name='Q1 plan'", &rows),
        ("name='Rates' state='veryHidden'", &secret),
        ("name='Spare'", ""),
    ])
}

#[test]
fn every_sheet_is_read_with_whole_values() {
    let booth = Booth::start();
    booth.write("budget.xlsx", budget());
    let output = read(&booth, json!({"path": "budget.xlsx"}));
    assert_eq!(
        output["content"],
        "# Sheet: Q1 plan\n\n\
         | a\\|b | two<br>lines |  |  |  |  |\n\
         | --- | --- | --- | --- | --- | --- |\n\
         | 2024-02-29 | 12.5% | 3.14159 | 00501 | TRUE | #DIV/0! |\n\n\
         <!-- From row 9 -->\n\n\
         |  | =SUM(C2:C8) | 2 |\n| --- | --- | --- |\n\n\
         # Sheet: Rates (hidden)\n\n| Out of sight |\n| --- |\n\n\
         # Sheet: Spare\n\n<!-- It has no cells. -->\n\n"
    );
    assert_eq!(output["format"], "xlsx");
    assert_eq!(
        output["sheets"],
        json!([
            {"name": "Q1 plan", "rows": 9},
            {"name": "Rates", "rows": 1, "hidden": true},
            {"name": "Spare", "rows": 0},
        ])
    );
}

#[test]
fn a_sheet_is_chosen_by_name_or_number() {
    let booth = Booth::start();
    booth.write("budget.xlsx", budget());
    for sheet in [json!("Rates"), json!("rates "), json!(2)] {
        let output = read(&booth, json!({"path": "budget.xlsx", "sheet": sheet}));
        assert_eq!(
            output["content"],
            "# Sheet: Rates (hidden)\n\n| Out of sight |\n| --- |\n\n"
        );
    }
    let refusal = booth
        .agent
        .call("read_file", json!({"path": "budget.xlsx", "sheet": "Q2"}));
    assert_has(
        refusal.refused(422, "invalid_arguments"),
        "\"Q1 plan\", \"Rates\", \"Spare\"",
    );
}

#[test]
fn a_text_reply_lists_the_sheets_only_if_it_lacks_one() {
    let booth = Booth::start();
    booth.write("budget.xlsx", budget());
    let read = |arguments| crate::routes::mcp_text::text(&booth.agent, "read_file", arguments);
    assert_lacks(read(json!({"path": "budget.xlsx"})), " rows");
    assert_has(
        read(json!({"path": "budget.xlsx", "sheet": 2})),
        "sheet \"Q1 plan\" has 9 rows",
    );
}

const ODS_STYLES: &str = "<style:style style:name='unseen' style:family='table'>\
    <style:table-properties table:display='false'/></style:style>\
    <number:percentage-style style:name='N1'><number:number number:decimal-places='0' \
    number:min-integer-digits='1'/><number:text>%</number:text></number:percentage-style>\
    <number:date-style style:name='N2'><number:day/><number:text>.</number:text><number:month/>\
    </number:date-style>\
    <style:style style:name='share' style:family='table-cell' style:data-style-name='N1'/>\
    <style:style style:name='day' style:family='table-cell' style:data-style-name='N2'/>";
const ODS_SHEETS: &str = "<table:table table:name='Plan'><table:table-row>\
    <table:table-cell table:style-name='day' office:value-type='date' office:date-value='2024-02-29'/>\
    <table:table-cell table:style-name='share' office:value-type='percentage' office:value='0.125'>\
    <text:p>13%</text:p></table:table-cell>\
    <table:table-cell table:number-columns-repeated='2' office:value-type='float' office:value='3.14159'/>\
    <table:table-cell office:value-type='string'><text:p>R&amp;D<text:s/>team</text:p></table:table-cell>\
    </table:table-row><table:table-row table:number-rows-repeated='60000'>\
    <table:table-cell table:number-columns-repeated='250'/></table:table-row></table:table>\
    <table:table table:name='Rates' table:style-name='unseen'><table:table-row>\
    <table:table-cell office:value-type='string'><text:p>Out of sight</text:p></table:table-cell>\
    </table:table-row></table:table>";
const ODS_MARKDOWN: [&str; 4] = [
    "# Sheet: Plan",
    "| 2024-02-29 | 12.5% | 3.14159 | 3.14159 | R&D team |",
    "# Sheet: Rates (hidden)",
    "Out of sight",
];

fn odp_slides() -> String {
    let slide = |text: &str| {
        format!(
            "<draw:page><draw:frame svg:width='9cm' svg:height='2cm'><draw:text-box>\
             <text:p>{text}</text:p></draw:text-box></draw:frame></draw:page>"
        )
    };
    [
        slide("Welcome"),
        "<draw:page/>".to_owned(),
        slide("Questions"),
    ]
    .concat()
}
const SLIDES_MARKDOWN: &str = "# Slide 1\n\nWelcome\n\n# Slide 2\n\n# Slide 3\n\nQuestions\n\n";

#[test]
fn an_opendocument_spreadsheet_reads_as_excel_does() {
    let booth = Booth::start();
    booth.write("plan.ods", odf("spreadsheet", ODS_STYLES, ODS_SHEETS));
    assert_in_order(&markdown(&booth, "plan.ods"), &ODS_MARKDOWN);
}

#[test]
fn slides_keep_their_numbers_past_an_empty_one() {
    let booth = Booth::start();
    booth.write("talk.pptx", pptx(&["Welcome", "", "Questions"]));
    booth.write("talk.odp", odf("presentation", "", &odp_slides()));
    for path in ["talk.pptx", "talk.odp"] {
        assert_eq!(markdown(&booth, path), SLIDES_MARKDOWN);
        let last = read(&booth, json!({"path": path, "pages": "3"}));
        assert_eq!(last["content"], "# Slide 3\n\nQuestions\n\n");
        assert_eq!(last["pages"], 3);
    }
}

#[test]
#[ignore = "needs LibreOffice"]
fn what_libreoffice_saves_reads_the_same_in_each_format() {
    let booth = Booth::start();
    let letter = "<text:h text:outline-level='1'>Grüße</text:h><text:p>See you on Friday.</text:p>";
    for (source, kind, styles, body, endings) in [
        (
            "a.fods",
            "spreadsheet",
            ODS_STYLES,
            ODS_SHEETS,
            &["xls", "xlsx", "ods"][..],
        ),
        (
            "a.fodp",
            "presentation",
            "",
            &odp_slides(),
            &["ppt", "pptx", "odp"],
        ),
        (
            "a.fodt",
            "text",
            "",
            letter,
            &["doc", "docx", "odt", "rtf", "epub", "pdf"],
        ),
    ] {
        booth.write(source, flat_odf(kind, styles, body));
        for ending in endings {
            booth.person(&format!(
                "soffice --headless --convert-to {ending} {source}"
            ));
            let output = read(
                &booth,
                json!({"path": format!("a.{ending}"), "as_text": true}),
            );
            assert_eq!(output["format"], *ending);
            let text = output["content"].as_str().unwrap();
            match kind {
                "spreadsheet" => assert_in_order(text, &ODS_MARKDOWN),
                "presentation" => assert_eq!(text, SLIDES_MARKDOWN, "{ending}"),
                _ => assert_in_order(text, &["Grüße", "See you on Friday."]),
            }
        }
    }
}

#[test]
fn a_document_is_known_by_its_bytes_whatever_its_name() {
    let booth = Booth::start();
    booth.write("book.epub", epub(["<h1>First</h1>", "<p>Second</p>"]));
    assert_eq!(markdown(&booth, "book.epub"), "# First\n\nSecond\n");
    for name in ["LETTER.DOCX", "letter.doc", "attachment"] {
        booth.write(name, docx(&paragraph("Dear all")));
        let output = read(&booth, json!({"path": name}));
        assert_eq!(output["content"], "Dear all\n");
        assert_eq!(output["format"], "docx");
    }
}

#[test]
fn what_is_plain_text_stays_so_unless_as_text_is_set() {
    let booth = Booth::start();
    let notebook = json!({"nbformat": 4, "metadata": {"language_info": {"name": "python"}}, "cells": [
        {"cell_type": "markdown", "source": ["# Plan\n", "![](data:image/png;base64,AAAA)"]},
        {"cell_type": "code", "source": "print('```')", "outputs": [
            {"output_type": "stream", "text": ["done\n"]},
            {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
            {"output_type": "error", "traceback": ["\u{1b}[31mKeyError\u{1b}[0m"]},
        ]},
    ]});
    let files = [
        ("a.ipynb", notebook.to_string()),
        ("a.rtf", "{\\rtf1\\ansi caf\\'e9}".to_owned()),
        (
            "export.xls",
            "<table><tr><td>1</td></tr></table>".to_owned(),
        ),
        ("notes.txt", "%PDF-1.4 is how they start".to_owned()),
    ];
    for (name, text) in &files {
        booth.write(name, text);
        let output = read(&booth, json!({"path": name}));
        assert_eq!(output["content"], *text);
        assert_eq!(output.get("format"), None);
    }
    assert_eq!(markdown(&booth, "a.rtf"), "café\n");
    assert_eq!(markdown(&booth, "export.xls"), files[2].1);
    assert_eq!(
        markdown(&booth, "a.ipynb"),
        "<!-- Cell 1 -->\n\n# Plan\n![]()\n\n<!-- Cell 2 -->\n\n````python\nprint('```')\n````\n\n\
         ```output\ndone\n```\n\n```output\n[a picture, image/png]\n```\n\n```output\nKeyError\n```\n\n"
    );
    let refusal = booth
        .agent
        .call("read_file", json!({"path": "export.xls", "sheet": "1"}));
    assert_has(refusal.refused(422, "invalid_arguments"), "plain text");
}

#[test]
fn a_document_that_cannot_be_read_says_why() {
    let booth = Booth::start();
    let mut encrypted = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    encrypted
        .create_stream("EncryptedPackage")
        .unwrap()
        .write_all(b"...")
        .unwrap();
    let locked_odf = zip(&[
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", "<manifest:encryption-data/>"),
    ]);
    let letter = docx(&paragraph("Dear all"));
    for (name, bytes, cause) in [
        (
            "locked.xlsx",
            encrypted.into_inner().into_inner(),
            "password",
        ),
        ("locked.ods", locked_odf, "password"),
        ("cut.docx", letter[..letter.len() / 2].to_vec(), "damaged"),
        ("cut.pdf", pdf_of_sentences(1)[..40].to_vec(), "damaged"),
        ("zeros.pptx", vec![0; 100], "damaged"),
        ("broken.ipynb", b"{\"cells\": [".to_vec(), "damaged"),
        ("empty.docx", docx(""), "no text"),
        ("photos.zip", zip(&[("a.txt", "a")]), "binary file"),
    ] {
        booth.write(name, bytes);
        let refusal = booth
            .agent
            .call("read_file", json!({"path": name, "as_text": true}));
        assert_has(refusal.refused(422, "not_text"), cause);
    }
}

#[test]
fn a_document_is_not_edited_as_text() {
    let (booth, agent) = Booth::trusting("");
    for (name, bytes) in [
        ("a.docx", docx(&paragraph("leaf"))),
        ("a.pdf", pdf_of_sentences(1)),
    ] {
        booth.write(name, &bytes);
        let edit = json!({"path": name, "edits": [{"old_text": "leaf", "new_text": "page"}]});
        assert_has(
            agent.call("edit_file", edit).refused(422, "not_text"),
            "is a document",
        );
        let append = json!({"path": name, "content": "more", "mode": "append"});
        assert_has(
            agent.call("write_file", append).refused(422, "not_text"),
            "is a document",
        );
        assert_eq!(booth.bytes(name), bytes);
        let replaced = agent.run("write_file", json!({"path": name, "content": "# Markdown"}));
        assert_has(&replaced["message"], "plain text in place of a document");
    }
}

#[test]
fn a_cached_document_stays_behind_each_tokens_scope() {
    let booth = Booth::start();
    booth.write("private/a.docx", docx(&paragraph("Salaries")));
    booth.write("public/a.docx", docx(&paragraph("Menu")));
    assert_eq!(markdown(&booth, "private/a.docx"), "Salaries\n");
    let guest = booth.token(json!({"name": "guest", "root": "public"}));
    assert_eq!(
        guest.run("read_file", json!({"path": "a.docx"}))["content"],
        "Menu\n"
    );
    guest
        .call("read_file", json!({"path": "../private/a.docx"}))
        .refused(403, "access_denied");
}

#[test]
fn a_formula_is_given_where_its_result_is_a_placeholder() {
    let booth = Booth::start();
    let sheets = [(
        "name='A'",
        "<row><c><v>0</v></c><c><f>A1+1</f><v>0</v></c></row>",
    )];
    booth.write("saved.xlsx", xlsx(&sheets));
    booth.write(
        "written.xlsx",
        xlsx_with(&sheets, "<calcPr fullCalcOnLoad=\"1\"/>"),
    );
    assert_has(markdown(&booth, "saved.xlsx"), "| 0 | 0 |");
    assert_has(markdown(&booth, "written.xlsx"), "| 0 | =A1+1 |");
}

#[test]
#[ignore = "needs LibreOffice"]
fn a_table_on_a_slide_keeps_its_rows_in_the_binary_format() {
    let booth = Booth::start();
    let row = |texts: [&str; 2]| {
        let cells = texts
            .map(|text| format!("<table:table-cell><text:p>{text}</text:p></table:table-cell>"));
        format!("<table:table-row>{}</table:table-row>", cells.concat())
    };
    let rows = [["Städte", "人口"], ["", "7"], ["Köln", "12"]]
        .map(row)
        .concat();
    let slide = format!(
        "<draw:page><draw:frame svg:width='9cm' svg:height='6cm'><table:table>\
         <table:table-column/><table:table-column/>{rows}</table:table></draw:frame></draw:page>"
    );
    booth.write("a.fodp", flat_odf("presentation", "", &slide));
    booth.person("soffice --headless --convert-to ppt a.fodp");
    assert_eq!(
        markdown(&booth, "a.ppt"),
        "# Slide 1\n\n| Städte | 人口 |\n| --- | --- |\n|  | 7 |\n| Köln | 12 |\n\n"
    );
}
