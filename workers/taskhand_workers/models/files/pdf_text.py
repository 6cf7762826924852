"""A PDF's text, read by a process of its own: a file from outside may take any time and memory."""

import asyncio
import json
import sys
from contextlib import suppress
from pathlib import Path

MAX_SECONDS = 120
MAX_MEMORY_BYTES = 2 * 1024**3


async def extract(path: Path, max_characters: int) -> tuple[int, list[str]]:
    """How many pages it has, and the text of the first, until there is enough. Raises `ValueError`."""
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", __file__, path, str(max_characters), stdin=nowhere, stdout=pipe, stderr=nowhere
    )
    try:
        async with asyncio.timeout(MAX_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise ValueError(f"reading it took more than {MAX_SECONDS} s") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode != 0:
        raise ValueError("it is damaged, or too complex to read")
    if (found := json.loads(output)) is None:
        raise ValueError("it needs a password")
    return found["pages"], found["texts"]


def _read(path: str, max_characters: int) -> object:
    import resource

    import pypdf

    resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS))  # should its worker die
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    with open(path, "rb") as file:
        reader = pypdf.PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):
            return None
        texts: list[str] = []
        for page in reader.pages:
            texts.append(page.extract_text().strip()[: max_characters + 1])
            if (max_characters := max_characters - len(texts[-1])) < 0:
                break
        return {"pages": len(reader.pages), "texts": texts}


if __name__ == "__main__":
    json.dump(_read(sys.argv[1], int(sys.argv[2])), sys.stdout)
