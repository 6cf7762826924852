"""What a user can say about a file whose content does not settle how to read it."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, field_validator

from taskhand._core.files.decoding import Encoding

FileFormat: TypeAlias = Literal["csv", "tsv", "jsonl", "json", "xlsx"]


class ReadOptions(BaseModel):
    """Whatever is left out is told from the content."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: FileFormat | None = Field(None, description="The file's format.")
    column: str | None = Field(None, description="Send only this column, as text.")
    sheet: str | None = Field(None, description="The workbook's sheet, by name or by position from 1.")
    delimiter: str | None = Field(None, description='The character between cells, or "tab".')
    quoting: bool = Field(True, description="Off if quotation marks are plain text that encloses no cell.")
    encoding: Encoding | None = Field(None, description="If the file is not UTF-8: cp1252, shift_jis, ...")
    header_row: int | None = Field(None, ge=0, description="The row of column names; 0 if there is none.")
    first_row: int | None = Field(None, ge=1, description="The first row of data.")
    last_row: int | None = Field(None, ge=1, description="The last row of data.")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark in numbers.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read a date like 01/02/2024.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value in ("tab", "\\t"):
            return "\t"
        if value is not None and (len(value) != 1 or value in '"\r\n'):
            raise ValueError('give one character other than a quote or a line end, or "tab"')
        return value
