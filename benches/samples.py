"""Long documents for the benchmark."""

import random
import zipfile
import zlib
from pathlib import Path

WORDS = [
    "the",
    "of",
    "a",
    "report",
    "quarter",
    "growth",
    "market",
    "supply",
    "cost",
    "between",
    "rose",
    "fell",
    "against",
    "forecast",
    "region",
]
LINES_OF_A_PAGE = 45

SPREADSHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = "http://schemas.openxmlformats.org/package/2006"
MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def last_words(count: int) -> str:
    """What stands on a sample's last page, or in its last row."""
    return f"Order {count:07}"


def write_pdf(path: Path, pages: int) -> None:
    """Each page is full of text."""
    chance = random.Random(1)
    kids = " ".join(f"{4 + 2 * page} 0 R" for page in range(pages))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {pages} /Kids [{kids}] >>".encode(),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for page in range(1, pages + 1):
        lines = [" ".join(chance.choices(WORDS, k=13)) for _ in range(LINES_OF_A_PAGE)]
        lines[20] += f" {last_words(page)}"
        shown = " T* ".join(f"({line}) Tj" for line in lines)
        stream = zlib.compress(f"BT /F1 10 Tf 14 TL 60 720 Td {shown} ET".encode())
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << /Font << /F1 3 0 R >> >> "
            b"/Contents %d 0 R >>" % (len(objects) + 2)
        )
        objects.append(b"<< /Length %d /Filter /FlateDecode >>\nstream\n%b\nendstream" % (len(stream), stream))
    with path.open("wb") as file:
        file.write(b"%PDF-1.4\n")
        offsets = []
        for number, body in enumerate(objects, 1):
            offsets.append(file.tell())
            file.write(b"%d 0 obj\n%b\nendobj\n" % (number, body))
        table = file.tell()
        file.write(b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1))
        file.writelines(b"%010d 00000 n \n" % offset for offset in offsets)
        file.write(b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, table))


def relations(targets: dict[str, str]) -> str:
    each = (f'<Relationship Id="{kind}" Type="{RELATIONS}/{kind}" Target="{path}"/>' for kind, path in targets.items())
    return f'<Relationships xmlns="{PACKAGE}/relationships">{"".join(each)}</Relationships>'


def write_xlsx(path: Path, rows: int) -> None:
    """Each row has five numbers and a text of its own, which is in the shared table as Excel saves it."""
    chance = random.Random(1)

    def row(number: int) -> str:
        numbers = (f'<c r="{column}{number}"><v>{chance.randrange(10**6) / 100}</v></c>' for column in "BCDEF")
        return f'<row r="{number}"><c r="A{number}" t="s"><v>{number - 1}</v></c>{"".join(numbers)}</row>'

    cells = "".join(row(number) for number in range(1, rows + 1))
    texts = "".join(f"<si><t>{last_words(number)}</t></si>" for number in range(1, rows + 1))
    kinds = {"workbook": "sheet.main", "sheet1": "worksheet", "sharedStrings": "sharedStrings"}
    types = "".join(
        f'<Override PartName="/xl/{name}.xml" ContentType="{MEDIA_TYPE}.{kind}+xml"/>' for name, kind in kinds.items()
    )
    sheets = '<sheets><sheet name="Orders" sheetId="1" r:id="worksheet"/></sheets>'
    entries = {
        "[Content_Types].xml": f'<Types xmlns="{PACKAGE}/content-types">{types}</Types>',
        "_rels/.rels": relations({"officeDocument": "xl/workbook.xml"}),
        "xl/_rels/workbook.xml.rels": relations({"worksheet": "sheet1.xml", "sharedStrings": "sharedStrings.xml"}),
        "xl/workbook.xml": f'<workbook xmlns="{SPREADSHEET}" xmlns:r="{RELATIONS}">{sheets}</workbook>',
        "xl/sheet1.xml": f'<worksheet xmlns="{SPREADSHEET}"><sheetData>{cells}</sheetData></worksheet>',
        "xl/sharedStrings.xml": f'<sst xmlns="{SPREADSHEET}">{texts}</sst>',
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in entries.items():
            archive.writestr(name, xml)
