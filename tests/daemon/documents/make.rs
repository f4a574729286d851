//! Small documents, written out part by part.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
pub const ODF_NAMESPACES: &str = "xmlns:office='urn:oasis:names:tc:opendocument:xmlns:office:1.0' \
    xmlns:table='urn:oasis:names:tc:opendocument:xmlns:table:1.0' \
    xmlns:text='urn:oasis:names:tc:opendocument:xmlns:text:1.0' \
    xmlns:style='urn:oasis:names:tc:opendocument:xmlns:style:1.0' \
    xmlns:number='urn:oasis:names:tc:opendocument:xmlns:datastyle:1.0' \
    xmlns:svg='urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0' \
    xmlns:draw='urn:oasis:names:tc:opendocument:xmlns:drawing:1.0'";

/// Covers the page with a picture that is black on its left half.
pub const SCAN: &str = "q 612 0 0 792 0 0 cm /Scan Do Q\n";

/// One line of text in a PDF's page.
pub fn text_at(x: usize, y: usize, text: &str) -> String {
    format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET\n")
}

/// Each page is its content stream. The file is plain ASCII.
pub fn pdf(pages: &[String]) -> Vec<u8> {
    annotated_pdf(pages, "")
}

/// Each page has these annotations.
pub fn annotated_pdf(pages: &[String], annotations: &str) -> Vec<u8> {
    let stream = |entries: &str, data: &str| {
        format!(
            "<< {entries} /Length {} >>\nstream\n{data}\nendstream",
            data.len()
        )
    };
    let kids: String = (0..pages.len())
        .map(|page| format!("{} 0 R ", 5 + 2 * page))
        .collect();
    let image = "/Subtype /Image /Width 2 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8 \
        /Filter /ASCIIHexDecode";
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
        stream(image, "00FF>"),
    ];
    for content in pages {
        let scan = if content.contains("/Scan") {
            "/XObject << /Scan 4 0 R >>"
        } else {
            ""
        };
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {} 0 R \
             /Resources << /Font << /F 3 0 R >> {scan} >> /Annots [{annotations}] >>",
            objects.len() + 2
        ));
        objects.push(stream("", content));
    }
    let mut file = "%PDF-1.4\n".to_owned();
    let size = objects.len() + 1;
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let start = file.len();
    format!("{file}{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n")
        .into()
}

/// A PDF with one sentence on each page.
pub fn pdf_of_sentences(pages: usize) -> Vec<u8> {
    let page = |number| {
        text_at(
            72,
            400,
            &format!("This sentence is on leaf {number} of the book."),
        )
    };
    pdf(&Vec::from_iter((1..=pages).map(page)))
}

pub fn zip(entries: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        archive
            .start_file(name.as_ref(), SimpleFileOptions::default())
            .unwrap();
        archive.write_all(content.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn relations(targets: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let each = targets.into_iter().zip(1..).map(|((kind, target), id)| {
        format!("<Relationship Id='r{id}' Type='{RELATIONS}/{kind}' Target='{target}'/>")
    });
    format!(
        "<Relationships xmlns='http://schemas.openxmlformats.org/package/2006/relationships'>{}</Relationships>",
        each.collect::<String>()
    )
}

/// The first entry is the main part.
fn office_package(mut entries: Vec<(String, String)>) -> Vec<u8> {
    let main = relations([("officeDocument", entries[0].0.clone())]);
    entries.push(("_rels/.rels".into(), main));
    // LibreOffice opens no Word file without this.
    let word = "<Override PartName='/word/document.xml' \
        ContentType='application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml'/>";
    let is_word = entries[0].0.starts_with("word/");
    let types = format!(
        "<Types xmlns='http://schemas.openxmlformats.org/package/2006/content-types'>{}</Types>",
        if is_word { word } else { "" }
    );
    entries.push(("[Content_Types].xml".into(), types));
    zip(&entries)
}

pub fn docx(body: &str) -> Vec<u8> {
    docx_with(body, &[])
}

/// Each further part is its name, its root element and what that holds.
pub fn docx_with(body: &str, parts: &[(&str, &str, &str)]) -> Vec<u8> {
    let namespace = "xmlns:w='http://schemas.openxmlformats.org/wordprocessingml/2006/main'";
    let body = format!("<w:body>{body}</w:body>");
    let main = ("document", "document", body.as_str());
    let entry = |&(name, root, content): &(&str, &str, &str)| {
        let xml = format!("<w:{root} {namespace}>{content}</w:{root}>");
        (format!("word/{name}.xml"), xml)
    };
    office_package([main].iter().chain(parts).map(entry).collect())
}

pub fn paragraph(text: &str) -> String {
    format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>")
}

/// Each sheet is the attributes of its `<sheet>`, and its rows. The styles 1 to 4 are a date, a
/// percentage, two decimals, and five digits.
pub fn xlsx(sheets: &[(&str, &str)]) -> Vec<u8> {
    xlsx_with(sheets, "")
}

/// `settings` follows the workbook's list of sheets.
pub fn xlsx_with(sheets: &[(&str, &str)], settings: &str) -> Vec<u8> {
    let namespace = "xmlns='http://schemas.openxmlformats.org/spreadsheetml/2006/main'";
    let numbered = || sheets.iter().zip(1..);
    let list: String = numbered()
        .map(|((attributes, _), id)| format!("<sheet {attributes} sheetId='{id}' r:id='r{id}'/>"))
        .collect();
    let formats: String = [0, 14, 9, 2, 164]
        .map(|id| format!("<xf numFmtId='{id}'/>"))
        .concat();
    let mut entries = vec![
        (
            "xl/workbook.xml".into(),
            format!(
                "<workbook {namespace} xmlns:r='{RELATIONS}'><sheets>{list}</sheets>{settings}</workbook>"
            ),
        ),
        (
            "xl/_rels/workbook.xml.rels".into(),
            relations(numbered().map(|(_, id)| ("worksheet", format!("worksheets/{id}.xml")))),
        ),
        (
            "xl/styles.xml".into(),
            format!(
                "<styleSheet {namespace}><numFmts><numFmt numFmtId='164' formatCode='00000'/></numFmts>\
                 <cellXfs>{formats}</cellXfs></styleSheet>"
            ),
        ),
    ];
    for ((_, rows), id) in numbered() {
        let sheet = format!("<worksheet {namespace}><sheetData>{rows}</sheetData></worksheet>");
        entries.push((format!("xl/worksheets/{id}.xml"), sheet));
    }
    office_package(entries)
}

pub fn text_cell(text: &str) -> String {
    format!("<c t='inlineStr'><is><t>{text}</t></is></c>")
}

/// Each slide has one text box, unless its text is empty. The entries' names count down.
pub fn pptx(slides: &[&str]) -> Vec<u8> {
    let namespaces = format!(
        "xmlns:p='http://schemas.openxmlformats.org/presentationml/2006/main' \
         xmlns:a='http://schemas.openxmlformats.org/drawingml/2006/main' xmlns:r='{RELATIONS}'"
    );
    let name = |index: usize| format!("slides/slide{}.xml", slides.len() - index);
    let list: String = (1..=slides.len())
        .map(|id| format!("<p:sldId id='{id}' r:id='r{id}'/>"))
        .collect();
    let mut entries = vec![
        (
            "ppt/presentation.xml".into(),
            format!(
                "<p:presentation {namespaces}><p:sldIdLst>{list}</p:sldIdLst></p:presentation>"
            ),
        ),
        (
            "ppt/_rels/presentation.xml.rels".into(),
            relations((0..slides.len()).map(|index| ("slide", name(index)))),
        ),
    ];
    for (index, text) in slides.iter().enumerate() {
        let shape =
            format!("<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>");
        let slide =
            format!("<p:sld {namespaces}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>");
        entries.push((format!("ppt/{}", name(index)), slide));
    }
    office_package(entries)
}

/// `kind` is `text`, `spreadsheet` or `presentation`.
pub fn odf_content(kind: &str, styles: &str, body: &str) -> String {
    format!(
        "<office:automatic-styles>{styles}</office:automatic-styles>\
         <office:body><office:{kind}>{body}</office:{kind}></office:body>"
    )
}

/// As one XML file, for LibreOffice to convert.
pub fn flat_odf(kind: &str, styles: &str, body: &str) -> String {
    let content = odf_content(kind, styles, body);
    format!(
        "<?xml version=\"1.0\"?><office:document {ODF_NAMESPACES} \
         office:mimetype=\"application/vnd.oasis.opendocument.{kind}\">{content}</office:document>"
    )
}

pub fn odf(kind: &str, styles: &str, body: &str) -> Vec<u8> {
    let content = odf_content(kind, styles, body);
    zip(&[
        (
            "mimetype",
            format!("application/vnd.oasis.opendocument.{kind}"),
        ),
        (
            "content.xml",
            format!(
                "<office:document-content {ODF_NAMESPACES}>{content}</office:document-content>"
            ),
        ),
    ])
}

pub fn epub(chapters: [&str; 2]) -> Vec<u8> {
    let chapter =
        |text| format!("<html xmlns='http://www.w3.org/1999/xhtml'><body>{text}</body></html>");
    let container = "<container xmlns='urn:oasis:names:tc:opendocument:xmlns:container'><rootfiles>\
        <rootfile full-path='book.opf'/></rootfiles></container>";
    let book = "<package xmlns='http://www.idpf.org/2007/opf'><manifest>\
        <item id='a' href='a.xhtml' media-type='application/xhtml+xml'/>\
        <item id='b' href='b.xhtml' media-type='application/xhtml+xml'/></manifest>\
        <spine><itemref idref='b'/><itemref idref='a'/></spine></package>";
    zip(&[
        ("mimetype", "application/epub+zip"),
        ("META-INF/container.xml", container),
        ("book.opf", book),
        ("b.xhtml", &chapter(chapters[0])),
        ("a.xhtml", &chapter(chapters[1])),
    ])
}
