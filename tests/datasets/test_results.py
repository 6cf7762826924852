"""Result files keep the original cells, and open rightly in other programs."""

import csv
import io
import json
import random
from datetime import datetime

import openpyxl
import pytest

from taskhand._datasets import Result, open_dataset, write_results

SCHEMA = {"type": "object", "properties": {"label": {"type": "string"}, "tags": {"type": "array"}}}
JOB = ["job.status", "job.error", "job.cost_usd", "job.id"]
RESULTS = [
    Result(
        {"id": "007", "text": "é,\r\nb"}, "a", "succeeded", {"label": "x", "tags": ["t"]}, None, 0.5, "j1"
    ),
    Result({"id": "008"}, "b", "failed", error={"code": "refused", "message": "no"}, job_id="j2"),
]


def written(file_format, columns, results, schema=None, **options):
    return b"".join(write_results(file_format, columns, schema, results, **options))


def table(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def texts(values):
    return [Result({"=a": value}, None, "queued") for value in values]


def test_csv_has_the_original_columns_then_the_output_then_the_job():
    pandas = pytest.importorskip("pandas")
    content = written("csv", ["id", "text"], RESULTS, SCHEMA)
    frame = pandas.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)
    assert content.startswith(b"\xef\xbb\xbf")
    assert list(frame.columns) == ["id", "text", "output.label", "output.tags", *JOB]
    assert frame.to_numpy().tolist() == [
        ["007", "é,\r\nb", "x", '["t"]', "succeeded", "", "0.5", "j1"],
        ["008", "", "", "", "failed", "refused: no", "", "j2"],
    ]


def test_json_lines_keep_the_original_row():
    first, second = map(json.loads, written("jsonl", ["id", "text"], RESULTS).splitlines())
    assert (first["input"], first["output"], first["cells"]) == ("a", RESULTS[0].output, RESULTS[0].cells)
    assert (second["status"], second["error"]["code"]) == ("failed", "refused")


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers():
    formulas, plain = ["=1+1", "+A1", "-1+A1", "@SUM(1)", "\tx", " =1"], ["-5", "-1.5e3", "a=b", "'=1"]
    column = [row[0] for row in table(written("csv", ["=a"], texts([*formulas, *plain, -2])))]
    assert column == ["'=a", *(f"'{text}" for text in formulas), *plain, "-2"]


def test_a_workbook_holds_text_as_text_and_dates_as_dates():
    values = ["=1+1", "007", " <a&b> ", 12, True, 10**18, "2024-03-05", "x" * 40_000]
    book = openpyxl.load_workbook(io.BytesIO(written("xlsx", ["=a"], texts(values), source_format="xlsx")))
    *cells, long = book.active["A"]
    assert [cell.value for cell in cells] == ["=a", *values[:5], str(10**18), datetime(2024, 3, 5)]
    assert all(cell.data_type != "f" for cell in cells)
    assert len(long.value) == 32_767
    assert "[cut" in long.value


@pytest.mark.parametrize(
    ("delimiter", "decimal", "numbers", "words"),
    [
        (",", "point", {"12": 12, "-0.50": -0.5, "1,234.5": 1234.5, "1,234": 1234}, ["1,2", "007", "+49"]),
        (",", None, {"1.234": 1.234}, ["1,234", "1" * 16, "1e3", "555 123", "192.168.100.200", "٣"]),
        (";", "comma", {"12,50": 12.5, "1.234": 1234}, ["1.5", "31.01.2024"]),
        (";", None, {"7": 7}, ["1.234", "1,234"]),
    ],
)
def test_a_csvs_numbers_are_numbers_in_a_workbook_unless_that_would_lose(delimiter, decimal, numbers, words):
    notation = {"source_format": "csv", "delimiter": delimiter, "decimal": decimal}
    book = openpyxl.load_workbook(io.BytesIO(written("xlsx", ["=a"], texts([*numbers, *words]), **notation)))
    assert [cell.value for cell in book.active["A"][1:]] == [*numbers.values(), *words]


def test_text_in_a_workbook_is_never_a_formula_a_link_or_markup():
    values = ["{=1+1}", "https://example.com", "<r><t>a</t></r>", "1e3"]
    cells = openpyxl.load_workbook(io.BytesIO(written("xlsx", ["=a"], texts(values)))).active["A"][1:]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [
        (v, "s", None) for v in values
    ]


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_a_result_file_fed_back_in_keeps_its_text_and_nothing_collides(file_format, tmp_path):
    chance = random.Random(1)
    pieces = [*'ab ,;"\r\n\t\x00\x1bé😀<&', "_x0041_"]
    originals = ["a" + "".join(chance.choices(pieces, k=8)).replace("\0", "") for _ in range(200)]
    results = [Result({"text": text}, text, "queued") for text in originals]
    (tmp_path / "out").write_bytes(written(file_format, ["text"], results))
    with open_dataset(tmp_path / "out") as dataset:
        assert [row.cells["text"] for row in dataset.rows] == originals
    [header] = table(written("csv", dataset.columns, []))
    assert header == ["text", "output", *JOB, "output.2", *(f"{name}.2" for name in JOB)]


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_the_first_chunk_comes_before_the_last_row_is_read(file_format):
    chance = random.Random(1)
    results = (Result({"a": chance.randbytes(500).hex()}, None, "queued") for _ in range(1000))
    chunks = write_results(file_format, ["a"], None, results)
    assert next(chunks)
    assert next(results, None) is not None
    chunks.close()
