"""Reads PDFs and pictures, as a program: `apart.py` runs it. Each function gives JSON."""

import base64
import io
import json
import resource
import sys
from contextlib import suppress
from typing import BinaryIO

MAX_MEMORY_BYTES = 2 * 1024**3


def pdf_pages(file: BinaryIO) -> int:
    import pypdf

    return len(pypdf.PdfReader(file).pages)


def pdf_text(file: BinaryIO, max_characters: int) -> tuple[int, list[str]] | None:
    """How many pages it has, and the text of the first, until there is enough. `None` if it is locked."""
    import pypdf

    reader = pypdf.PdfReader(file)
    if reader.is_encrypted and not reader.decrypt(""):
        return None
    texts: list[str] = []
    for page in reader.pages:
        texts.append(page.extract_text().strip()[: max_characters + 1])
        if (max_characters := max_characters - len(texts[-1])) < 0:
            break
    return len(reader.pages), texts


def small_picture(file: BinaryIO, max_side: int) -> tuple[int, int, str]:
    """Its new width and height, and it as an upright JPEG in base64."""
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None  # phones take more, and the process has a limit
    picture: Image.Image = Image.open(file)
    picture.draft("RGB", (max_side, max_side))
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip to white
        picture = picture.point(lambda shade: shade / 256)
    picture = picture.convert("RGBA")
    picture.thumbnail((max_side, max_side))
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    on_white.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return picture.width, picture.height, base64.b64encode(jpeg.getvalue()).decode()


if __name__ == "__main__":
    reader, path, seconds, *numbers = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CPU, (int(seconds), int(seconds)))
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    with open(path, "rb") as file:
        json.dump(globals()[reader](file, *map(int, numbers)), sys.stdout)
