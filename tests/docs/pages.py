"""The manual's pages, as blocks of code, links and headings."""

import re
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

from tests.programs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    text: str


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page):
    return [
        Block(token.info, token.content) for token in _tokens(page) if token.type in ("fence", "code_block")
    ]


def links(page):
    inline = (child for token in _tokens(page) for child in token.children or ())
    return [
        token.attrs.get("href") or token.attrs["src"]
        for token in inline
        if token.type in ("link_open", "image")
    ]


def anchors(page):
    """The headings, spelt as GitHub's links to them are."""
    tokens = _tokens(page)
    titles = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def commands(script):
    """Each command, with its continuation lines and its here-document."""
    found = re.finditer(r"(?m)^[^#\s].*<<'?(\w+)'?\n(?s:.*?)^\1$|^[^#\s].*", script.replace("\\\n", " "))
    return [match[0] for match in found]
