//! What a word processor shows beyond plain runs of text.

use super::make::*;
use super::*;

const MARKED_UP: &str = "<w:p><w:r><w:t xml:space='preserve'>Pay in </w:t></w:r>\
    <w:del w:id='1' w:author='A'><w:r><w:delText>30</w:delText></w:r></w:del>\
    <w:ins w:id='2' w:author='A'><w:r><w:t>60</w:t></w:r></w:ins>\
    <w:r><w:t xml:space='preserve'> days for 10</w:t></w:r>\
    <w:r><w:rPr><w:vertAlign w:val='superscript'/></w:rPr><w:t>2</w:t></w:r>\
    <w:r><w:t xml:space='preserve'> units.</w:t></w:r></w:p>";

#[test]
fn symbols_hyphens_exponents_and_check_boxes_are_kept() {
    let booth = Booth::start();
    let signs = "<w:p><w:r><w:t>10</w:t><w:noBreakHyphen/><w:t xml:space='preserve'>20 </w:t>\
        <w:sym w:font='Symbol' w:char='F06D'/><w:t xml:space='preserve'>g &amp; </w:t>\
        <w:sym w:font='Wingdings' w:char='F0FE'/></w:r></w:p>";
    let check_box = |state| {
        format!(
            "<w:p><w:r><w:fldChar w:fldCharType='begin'><w:ffData><w:checkBox><w:default w:val='0'/>\
             {state}</w:checkBox></w:ffData></w:fldChar></w:r><w:r><w:instrText>FORMCHECKBOX</w:instrText>\
             </w:r><w:r><w:fldChar w:fldCharType='end'/></w:r></w:p>"
        )
    };
    let body = [MARKED_UP, signs, &check_box("<w:checked/>"), &check_box("")];
    booth.write("a.docx", docx(&body.concat()));
    assert_eq!(
        markdown(&booth, "a.docx"),
        "Pay in 60 days for 10² units.\n\n10-20 μg & ☑\n\n☑\n\n☐\n"
    );
}

#[test]
fn headers_footers_and_comments_follow_the_text() {
    let booth = Booth::start();
    let body = "<w:p><w:commentRangeStart w:id='0'/><w:r><w:t>The price</w:t></w:r>\
        <w:commentRangeEnd w:id='0'/><w:r><w:t>.</w:t></w:r></w:p>";
    let comment = format!(
        "<w:comment w:id='0' w:author='Legal'>{}</w:comment>",
        paragraph("Too high")
    );
    let footer = paragraph("IBAN DE89") + &paragraph("7");
    let header = paragraph("Invoice 4711");
    let parts = [
        ("header1", "hdr", header.as_str()),
        ("header2", "hdr", &header),
        ("footer1", "ftr", &footer),
        ("comments", "comments", &comment),
    ];
    booth.write("a.docx", docx_with(body, &parts));
    assert_eq!(
        markdown(&booth, "a.docx"),
        "The price.\n\n<!-- Headers and footers -->\n\nInvoice 4711\n\nIBAN DE89\n\n\
         <!-- Comments -->\n\n- Legal, on \"The price\": Too high\n"
    );

    let body = "<text:p>The <office:annotation><dc:creator xmlns:dc='dc'>Legal</dc:creator>\
        <text:p>Too high</text:p></office:annotation>price.</text:p>";
    booth.write("a.odt", odf("text", "", body));
    assert_eq!(
        markdown(&booth, "a.odt"),
        "The price.\n\n<!-- Comments -->\n\n- Legal: Too high\n"
    );
}

#[test]
#[ignore = "needs LibreOffice"]
fn no_format_runs_a_deletion_or_an_exponent_into_a_number() {
    let booth = Booth::start();
    booth.write("a.docx", docx(MARKED_UP));
    for (ending, text) in [
        ("odt", "Pay in 60 days for 10² units.\n"),
        ("doc", "Pay in ~~30~~60 days for 10*2* units.\n"),
        ("rtf", "Pay in ~~30~~60 days for 10^2 units.\n"),
    ] {
        booth.person(&format!("soffice --headless --convert-to {ending} a.docx"));
        assert_eq!(markdown(&booth, &format!("a.{ending}")), text);
    }
}
