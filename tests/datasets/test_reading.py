"""Files as people save them become the same rows, or get a message that names the cause."""

import io
import json
import re
import zipfile
from datetime import date, datetime
from typing import Literal

import openpyxl
import pytest
import xlsxwriter
from pydantic import BaseModel, Field

from taskhand._datasets import ReadOptions, limits, open_dataset
from taskhand.errors import InvalidInputError, TooLargeError


class Ticket(BaseModel):
    order_id: str
    text: str
    amount: float


TICKET = Ticket.model_json_schema()
TICKETS = [
    {"order_id": "007", "text": "Café “closed”, €5", "amount": 1234.5},
    {"order_id": "010", "text": "two\r\nlines", "amount": 3},
]
CSV = 'order_id,text,amount\n007,"Café “closed”, €5",1234.5\n010,"two\r\nlines",3\n'
SEMICOLONS = 'order_id;text;amount\n007;Café “closed”, €5;1234.5\n010;"two\r\nlines";3\n'
LINES = "".join(json.dumps(ticket, ensure_ascii=False) + "\n" for ticket in TICKETS)
GRID = [list(TICKETS[0]), *(list(ticket.values()) for ticket in TICKETS)]


@pytest.fixture
def read(tmp_path):
    def read(content, schema=None, **options):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_dataset(path, schema, ReadOptions(**options)) as dataset:
            return list(dataset.rows)

    return read


@pytest.fixture
def workbook(tmp_path):
    def workbook(edit=lambda book: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, grid in sheets.items():
            sheet = book.create_sheet(name)
            for row in grid:
                sheet.append(row)
        edit(book)
        book.save(tmp_path / "book.xlsx")
        return (tmp_path / "book.xlsx").read_bytes()

    return workbook


def inputs(rows):
    return [str(row.problem) if row.problem else row.input for row in rows]


def field(**rules):
    return {"type": "object", "properties": {"id": {"type": "string"}, "x": rules}, "required": ["x"]}


SAVED = {
    "plain": CSV,
    **{name: CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "excel hint": "sep=;\n" + SEMICOLONS,
    "old mac": CSV.replace("t\n", "t\r").replace("5\n", "5\r"),
    "title": "Tickets, March\n\n" + CSV,
    "padded title": "Tickets;;\n;;\n" + SEMICOLONS,
    "empty rows": CSV.replace("\n010", "\n\n  \n,,\n010") + ",,\n",
    "trailing delimiter": CSV.replace("t\n", "t,\n").replace("5\n", "5,\n"),
    "code fence": f"```csv\n{CSV}```\n",
    "json lines": LINES,
    "json lines from windows": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "array": json.dumps(TICKETS),
    "indented array": ("// export\n" + json.dumps(TICKETS, indent=2)).encode("utf-8-sig"),
    "array in a code fence": f"```json\n{json.dumps(TICKETS)}\n```\n",
    "indented objects": "\n".join(json.dumps(ticket, indent=2) for ticket in TICKETS),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, form):
    assert inputs(read(SAVED[form], TICKET)) == TICKETS
    untyped = [{**row, "amount": float(row["amount"])} for row in inputs(read(SAVED[form]))]
    assert untyped == TICKETS


def test_headers_match_loosely_and_extra_columns_are_kept_but_not_sent(read):
    [row] = read("Note, Order ID ,TEXT,Amount\nx,007, hi ,2\n", TICKET)
    assert row.input == {"order_id": "007", "text": " hi ", "amount": 2}
    assert row.cells == {"Note": "x", " Order ID ": "007", "TEXT": " hi ", "Amount": "2"}


def test_problems_name_the_row_as_a_spreadsheet_shows_it(read):
    rows = read('Title\n\norder_id,text,amount\n1,"a\nb",2\n\n2,b,n/a\n3,c,d,4\nTotal,,2\n', TICKET)
    assert [row.number for row in rows] == [4, 6, 7, 8]
    assert inputs(rows)[1] == 'row 6, column "amount": "n/a" is not a number'
    assert "4 cells but the header has 3" in inputs(rows)[2]
    assert "`last_row` to 7" in inputs(rows)[3]


@pytest.mark.parametrize("options", [{}, {"column": "Text"}])
def test_one_column_keeps_its_commas(read, options):
    rows = read("text\nHello, you\nWell, then\n", **options)
    assert [row.cells for row in rows] == [{"text": "Hello, you"}, {"text": "Well, then"}]


def test_text_reaches_a_typed_agent_through_its_only_required_field(read):
    assert inputs(read("id,body\n1,007\n", column="body")) == ["007"]
    assert inputs(read("id,body\n1,007\n", field(type="string"), column="body")) == [{"x": "007"}]
    assert inputs(read('["007", "b"]', field(type="string"))) == [{"x": "007"}, {"x": "b"}]


@pytest.mark.parametrize(
    ("rules", "cell", "options", "expected"),
    [
        ({"type": "integer"}, "12.0", {}, 12),
        ({"type": "integer"}, "12345678901234567890123", {}, 12345678901234567890123),
        ({"type": "integer"}, "1.5", {}, "not a whole number"),
        ({"type": "number"}, "1.234,5", {}, 1234.5),
        ({"type": "number"}, "1,234", {}, "`decimal`"),
        ({"type": "number"}, "1,234", {"decimal": "comma"}, 1.234),
        ({"type": "number"}, "1e999", {}, "too large"),
        ({"type": "number", "minimum": 0}, "-1", {}, "minimum"),
        ({"type": "boolean"}, "FALSE", {}, False),
        ({"type": "array", "items": {"type": "integer"}}, "[1, 2]", {}, [1, 2]),
        ({"type": "string", "format": "date"}, "01/02/2024", {}, "`date_order`"),
        ({"type": "string", "format": "date"}, "01/02/2024", {"date_order": "dmy"}, "2024-02-01"),
        ({"type": "string", "format": "date-time"}, "1/31/2024 2:05 PM", {}, "2024-01-31T14:05:00"),
        ({"type": "string", "format": "date"}, "1/22/24", {}, "2024-01-22"),
        ({"type": "string", "format": "date"}, "3-Apr-24", {}, "2024-04-03"),
        ({"type": "string", "format": "date"}, "April 3, 1999", {}, "1999-04-03"),
        ({"type": "string", "format": "date"}, "22.01.99", {}, "1999-01-22"),
        ({"type": "string", "format": "date"}, "1/2/24", {}, "`date_order`"),
        ({"type": "string", "format": "date"}, "1/22/45", {}, "1945 or 2045"),
        ({"type": "string", "format": "date"}, "24-01-22", {}, "not a date"),
        ({"type": "string", "format": "date-time"}, "3-Apr-24 9:30", {}, "2024-04-03T09:30:00"),
        ({"enum": ["low", "high"]}, "High ", {}, "high"),
        ({"enum": ["low", "high"]}, "mid", {}, "not one of"),
    ],
)
def test_cells_take_the_type_of_their_field(read, rules, cell, options, expected):
    [row] = read(f'id,x\n1,"{cell}"\n', field(**rules), **options)
    if row.problem:
        assert expected in row.problem.message
    else:
        assert row.input["x"] == expected
        assert type(row.input["x"]) is type(expected)


def test_references_defaults_and_limits_of_a_pydantic_class_hold(read):
    class Address(BaseModel):
        city: str

    class Order(BaseModel):
        text: str = Field(max_length=3)
        count: int | None
        size: Literal["s", "m"] = "s"
        address: Address | None = None

    content = 'text,count,size,address\na,,,\nb,2,M,"{""city"": ""Oslo""}"\nlong,,,\nc,,,{}\n'
    rows = read(content, Order.model_json_schema())
    assert inputs(rows[:2]) == [
        {"text": "a", "count": None},
        {"text": "b", "count": 2, "size": "m", "address": {"city": "Oslo"}},
    ]
    assert [row.problem.column for row in rows[2:]] == ["text", "address"]


@pytest.mark.parametrize(
    ("content", "schema", "message"),
    [
        ("", None, "empty"),
        ("a,b\n", None, "no rows"),
        ("order_id,body,amount\n1,a,2\n", TICKET, 'needs the column "text".*"order_id", "body", "amount"'),
        ("order_id,text,text,amount\n1,a,b,2\n", TICKET, "two columns"),
        ("1,hello\n2,bye\n", None, "`header_row`"),
        ('a,b\nx,"open\ny,"z"\n', None, "row 2.*`quoting`"),
        ('[{"a": 1}, {"a": 2}', None, "cut off"),
        ('{"data": [{"a": 1}]}', None, 'list under "data"'),
        ("Ann,12.5,3\nBob,9.5,\nCy,7.5,4\n", None, "`header_row`"),
        ("Ann,12.5\nBob,n/a\nCy,7.5\n", None, "`header_row`"),
        ("Ann,ann@a.example\nBob,bob@b.example\n", None, "`header_row`"),
        ("https://a.example/1\nhttps://a.example/2\n", None, "`header_row`"),
        ("Ann,3-Apr-24\nBob,4-Apr-24\n", None, "`header_row`"),
        ("Ann,My card has not come\nBob,\nCy,Where is my refund\n", None, "`header_row`"),
        ("Where is it?\nThank you\nCan I pay later?\n", None, "`header_row`"),
        ("Ann,billing\nBob,cards\nCy,billing\n", None, "`header_row`"),
        (("a\né\ufffd\n" + "x\r" * 50_000).encode() + b"caf\xe9\n", None, "line 50003 .*'caf\ufffd'"),
        (b'[{"a": "x"},\n' + b'{"a": "x"},' * 20_000 + b'{"a": "\xe9"}]', None, "line 2 .*`encoding`"),
        ("имя\nПривет\n".encode("utf-16-le"), None, "line 1 .*`encoding`"),
        ('[{"a": 1}] [{"a": 2}]', None, "text follows the end"),
        ('[{"a": 1}, {"a": 1' + "0" * 5000 + "}]", None, "row 2: .*too many digits"),
        (b"\xd0\xcf\x11\xe0", None, "xls"),
        (b"PK\x03\x04junk", None, "damaged"),
    ],
    ids=range(23),
)
def test_a_file_that_cannot_be_read_says_why(read, content, schema, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content, schema)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Děkuji", "cp1250"), ("It didn’t", "mac_roman"), ("Привет", "cp1251"), ("Café", "cp1252")],
)
def test_a_code_page_is_never_guessed(read, text, encoding):
    content = f"id;text\r\n1;{text}\r\n".encode(encoding)
    with pytest.raises(InvalidInputError, match=r"line 2 .*'1;.*\ufffd.*UTF-8.*`encoding`"):
        read(content)
    assert inputs(read(content, encoding=encoding, column="text")) == [text]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("header", ["text", "一"])  # U+4E00 has its zero byte where ASCII has none
def test_utf_16_with_no_mark_is_never_guessed(read, encoding, header):
    content = f"{header}\nhello\n".encode(encoding)
    with pytest.raises(InvalidInputError, match=r"line 1 .*`encoding`.*utf-16-le"):
        read(content)
    assert inputs(read(content, encoding=encoding, column=header)) == ["hello"]


def test_a_byte_order_mark_beats_the_named_encoding(read):
    assert inputs(read(CSV.encode("utf-8-sig"), TICKET, encoding="cp1252")) == TICKETS
    with pytest.raises(InvalidInputError, match="line 1 of the file is not UTF-16"):
        read(CSV, encoding="utf-16")


@pytest.mark.parametrize("name", ["klingon", "rot13", "zlib", "unicode_escape", "idna", "undefined", "a\0"])
def test_only_a_text_encoding_can_be_named(name):
    with pytest.raises(ValueError, match="is not a text encoding"):
        ReadOptions(encoding=name)


def test_a_question_above_values_and_a_repeated_header_are_headers(read):
    assert [*read("How did you like your stay?,Why?\n4,Quiet\n")[0].cells] == [
        "How did you like your stay?",
        "Why?",
    ]
    assert read("name,note\nAnn,Hi\nname,note\nBob,Ho\n")[0].cells == {"name": "Ann", "note": "Hi"}


@pytest.mark.parametrize(
    "content",
    [
        "Name,What did you like most?\nAnn,The quiet rooms.\n",
        "Name,Description of the reported issue\nAnn,My card has not come\n",
        "Name,I feel valued at work.\nAnn,Strongly agree\n",
        "Name,type,description\nName,text,Full name\n",
    ],
)
def test_a_wordy_header_is_a_header(read, content):
    assert "Name" in read(content)[0].cells


def test_options_settle_what_the_content_cannot(read):
    assert inputs(read("1,a\n2,b\n", header_row=0, column="column 2")) == ["a", "b"]
    assert inputs(read('a\tb\n"x" y\tz\n', quoting=False)) == [{"a": '"x" y', "b": "z"}]
    assert inputs(read("a\nПривет\n".encode("cp1251"), encoding="cp1251")) == [{"a": "Привет"}]
    assert inputs(read("a,b\n,kg\nx,1\nTotal,1\n", first_row=3, last_row=3)) == [{"a": "x", "b": "1"}]


def test_a_bad_json_line_spoils_only_itself(read):
    rows = read('{"a": 1}\n\n{"a": \n' + '{"a":' + "[" * 5000 + '\n{"b": 2}\n')
    assert [(row.number, row.input) for row in rows] == [(1, {"a": 1}), (3, None), (4, None), (5, {"b": 2})]


def test_a_json_array_is_read_across_blocks(read):
    items = [{"text": "é\\" * (number * 37 % 900), "n": number / 7, "ok": True} for number in range(400)]
    assert inputs(read(json.dumps(items, indent=1))) == items


def test_a_json_array_keeps_its_values_exactly(read):
    items = [{"big": 10**30, "text": "😀" * 20_000, "slash": "\\ud83d", "list": [[], {"a": None}]}, "bare"]
    assert inputs(read(json.dumps(items))) == [items[0], {"input": "bare"}]
    rows = read('[{"a": "\\ud83d\\u0041\\udc00", "b": NaN}, ' + "[" * 100 + "]" * 100 + ",]")
    assert inputs(rows) == [{"a": "\ufffdA\ufffd", "b": None}, "row 2: it is nested more than 64 levels deep"]


def with_sheet_xml(content, rows, before=""):
    """As other programs than openpyxl write a sheet."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode()
            if name.endswith("sheet1.xml"):
                xml = re.sub("<dimension [^>]*>", before, xml).replace("</sheetData>", f"{rows}</sheetData>")
            new.writestr(name, xml)
    return changed.getvalue()


@pytest.mark.parametrize("declared", ["A1", "A1:XFD1048576"])
def test_inline_text_is_read_once_whatever_range_the_sheet_declares(read, workbook, declared):
    row = '<row r="2"><c r="A2" t="inlineStr"><v>Ann</v><is><t>Ann</t></is></c></row>'
    content = with_sheet_xml(workbook(data=[["name"]]), row, f'<dimension ref="{declared}"/>')
    assert inputs(read(content)) == [{"name": "Ann"}]


def test_a_formula_is_its_saved_result(read, workbook):
    rows = (
        '<row r="4"><c r="A4"><f>1+1</f><v>2</v></c><c r="B4" t="str"><f>""</f><v></v></c></row>'
        '<row r="6"><c r="A6"><v>3</v></c><c r="B6" t="e"><f>NA()</f><v>#N/A</v></c></row>'
    )
    content = with_sheet_xml(workbook(data=[["a", "b"], [1, "x"]]), rows)
    assert inputs(read(content)) == [{"a": 1, "b": "x"}, {"a": 2, "b": ""}, {"a": 3, "b": "#N/A"}]


def test_times_escapes_and_east_asian_dates_read_as_they_are_shown(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, list("abcde"))
        for column, (value, style) in enumerate([(45356, 31), (0.5, "h:mm"), (1.5, "[h]:mm")]):
            sheet.write(1, column, value, book.add_format({"num_format": style}))
        sheet.write_row(1, 3, ["a\r\nb", "First_x0020_Name"])
    [row] = read((tmp_path / "book.xlsx").read_bytes(), header_row=1)
    assert list(row.cells.values()) == ["2024-03-05", "12:00:00", "36:00:00", "a\r\nb", "First_x0020_Name"]


def test_workbook_cells_read_as_they_are_shown(read, workbook):
    def pad(book):
        book.active["F4"].number_format = "000"

    values = [12, 0.1 + 0.2, date(2024, 3, 5), datetime(2024, 3, 5, 9, 30), "007", 7, "#N/A", True]
    [row] = read(workbook(pad, data=[["Report"], [], list("abcdefgh"), values]))
    assert row.number == 4
    assert json.dumps(list(row.cells.values())) == json.dumps(
        [12, 0.3, "2024-03-05", "2024-03-05T09:30:00", "007", "007", "#N/A", True]
    )


def test_the_sheet_with_the_rows_is_found_or_asked_for(read, workbook):
    assert len(read(workbook(notes=[["Read me"], ["first"]], data=GRID), TICKET)) == 2
    twins = workbook(march=GRID, april=GRID[:2])
    with pytest.raises(InvalidInputError, match=r'"march", "april".*`sheet`'):
        read(twins, TICKET)
    assert inputs(read(twins, TICKET, sheet="April")) == TICKETS[:1]


def test_a_formula_without_a_result_is_not_read_as_empty(read, workbook):
    with pytest.raises(InvalidInputError, match="row 2, column 2: a formula"):
        read(workbook(data=[["a", "b"], [1, "=A2*2"]]))


def test_oversized_workbooks_are_refused(read, workbook, tmp_path):
    with pytest.raises(TooLargeError, match="row 1048576 goes past 1,000 columns"):
        read(workbook(lambda book: book.active.cell(1_048_576, 16_384, "x"), data=GRID))
    with zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 20_000_000)
    with pytest.raises(TooLargeError, match="unpacks to 20,000,000"):
        read((tmp_path / "bomb").read_bytes())


@pytest.mark.parametrize("limit", ["MAX_XML_BYTES", "MAX_SHARED_TEXT_BYTES"])
def test_what_a_workbook_needs_in_memory_is_limited(read, monkeypatch, tmp_path, limit):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["a", "b" * 30_000, "c" * 30_000])
    content = (tmp_path / "book.xlsx").read_bytes()
    monkeypatch.setattr(limits, "MAX_XML_BYTES", 40_000)
    assert len(read(content)) == 2
    monkeypatch.setattr(limits, limit, 10_000)
    with pytest.raises(TooLargeError, match="sharedStrings"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "a\n" + "x" * 1_000_001,
        'a\n"' + "x\n" * 500_001,
        '{"a": "' + "x" * 1_000_001 + '"}',
        '[{"a": "' + "x" * 1_000_001 + '"}]',
        "a," * 1001 + "\n",
        "a\n" + "x\n" * 11,
    ],
    ids=["cell", "open quote", "line", "item", "columns", "rows"],
)
def test_limits_hold(read, monkeypatch, content):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    with pytest.raises(TooLargeError):
        read(content)


def test_a_whole_number_is_the_same_however_it_is_written(read):
    cells = ["7", " 7", "+7", "7.0", "7e0", "-7", "12345678901234567891", "1e30"]
    rows = read("amount\n" + "\n".join(cells), {"properties": {"amount": {"type": "number"}}}, header_row=1)
    amounts = json.dumps([row.input["amount"] for row in rows])
    assert amounts == "[7, 7, 7, 7, 7, -7, 12345678901234567891, 1e+30]"
