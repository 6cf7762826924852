"""A web page as text for a model."""

import re
import time
from typing import Any

from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter
from yarl import URL

from taskhand._core.files.decoding import check_encoding, codec_of

MAX_NESTING = 100
MAX_TAGS = 20_000
MAX_PARSE_SECONDS = 10

_INVISIBLE = ("script", "style", "template", "svg")


class _EnoughError(Exception):
    """Ends parsing; what was read so far stands."""


class _BoundedSoup(BeautifulSoup):
    def __init__(self, html: str) -> None:
        self._tags_left = MAX_TAGS
        self._deadline = time.monotonic() + MAX_PARSE_SECONDS
        self.is_whole = True
        try:
            super().__init__(html, "html.parser")
        except _EnoughError:
            self.is_whole = False

    def handle_starttag(self, name: str, *args: Any, **kwargs: Any) -> Tag | None:
        self._tags_left -= 1
        if self._tags_left < 0 or time.monotonic() > self._deadline:
            raise _EnoughError
        # The converter recurses, so a tag that is too deep becomes its parent's sibling.
        if len(self.tagStack) > MAX_NESTING:
            self.endData()
            self.popTag()
        return super().handle_starttag(name, *args, **kwargs)


def to_text(body: bytes, charset: str | None, *, is_html: bool, url: URL) -> str:
    """HTML as Markdown with absolute links; any other text as it is."""
    try:
        declared = check_encoding(charset or EncodingDetector.find_declared_encoding(body, is_html) or "")
    except ValueError:
        declared = None
    # As in a browser, a stray byte shows as U+FFFD: nobody here can save the page again.
    text = body.decode(codec_of(body, declared), "replace")
    if not is_html:
        return text
    soup = _BoundedSoup(text + "\n")
    for tag in soup.find_all(_INVISIBLE):
        tag.extract()
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in soup.find_all(name):
            tag[attribute] = _absolute(url, str(tag.get(attribute, "")))
    markdown = MarkdownConverter(heading_style="ATX").convert_soup(soup)
    note = "" if soup.is_whole else "\n[the rest of the page was not read]"
    return re.sub(r"\n{3,}", "\n\n", markdown).strip() + note


def _absolute(page: URL, link: str) -> str:
    try:
        return "" if not link or link.startswith("data:") else str(page.join(URL(link)))
    except ValueError:
        return ""
