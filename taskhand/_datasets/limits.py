"""How much a batch file may hold."""

from taskhand.errors import TooLargeError

MAX_FILE_BYTES = 2**30
MAX_ROWS = 1_000_000
"""The results of as many fit on one sheet of a workbook."""
MAX_ROW_NUMBER = 5_000_000
"""Empty rows count here too."""
MAX_COLUMNS = 1_000
MAX_ROW_CHARACTERS = 1_000_000
"""All the cells of a row together, and so any one of them."""
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_UNPACK_RATIO = 200
MAX_SHARED_TEXT_BYTES = 2**28
"""A workbook's distinct texts, which are held in memory."""
MAX_XML_BYTES = 2**25
"""What is parsed in one piece: a row, a text, or a list of sheets, links or styles."""
MAX_SHEETS = 200
SAMPLE_ROWS = 100
"""The header, the delimiter and the way numbers and dates are written are told from this many rows."""


def too_many_rows() -> TooLargeError:
    return TooLargeError(
        f"the file has more than {MAX_ROWS:,} rows ({MAX_ROW_NUMBER:,} with the empty ones); split it"
    )


def too_wide(number: int) -> TooLargeError:
    return TooLargeError(f"row {number} goes past {MAX_COLUMNS:,} columns; remove those that are not needed")


def too_long(number: int) -> TooLargeError:
    return TooLargeError(
        f"row {number} is longer than {MAX_ROW_CHARACTERS:,} characters; "
        "shorten it, or look there for a quote that is never closed"
    )
