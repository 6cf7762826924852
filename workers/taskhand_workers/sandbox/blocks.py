"""Finding the code in a model's reply."""

import re
import textwrap

_PYTHON_TAGS = {"", "py", "python", "python3"}
# A fence opens at the end of a line, perhaps after prose. A tag in backticks is only a mention.
_OPENING = re.compile(r"(?<!`)(?P<fence>`{3,}+)[ \t]*+(?P<tag>[\w+#.-]*+)[ \t]*+\n|(?<!`)<code>")


def extract_code(text: str) -> str | None:
    """The reply's Python blocks, fenced or in `<code>` tags, joined in order; `None` if it has none.

    A block left open runs to the end, since a server drops the stop sequence that closed it.
    """
    text = text.replace("\r\n", "\n")
    blocks = []
    position = 0
    while opening := _OPENING.search(text, position):
        fence = opening["fence"]
        end = re.compile(rf"(?<!`){fence}`*+[ \t]*+(?:<end_code>)?$" if fence else "</code>", re.MULTILINE)
        closing = end.search(text, opening.end())
        body = text[opening.end() : closing.start() if closing else None]
        position = closing.end() if closing else len(text)
        if not fence:  # Some models put a fence inside the tags.
            body = re.sub(r"\A\s*+```\w*+\n(.*)```\s*+\Z", r"\1", body, flags=re.DOTALL)
        if not fence or opening["tag"].lower() in _PYTHON_TAGS:
            blocks.append(textwrap.dedent(body).strip())
    return "\n\n".join(filter(None, blocks)) or None
