"""Working out from a text file's first rows what separates its fields, and where its table starts."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from eigen_storage.readers.tables.lines import Line
from eigen_storage.readers.tables.numbers import NUMBER, is_number

SEPARATORS = "\t;,| "
"""In the order of trust: a file with semicolons may well have decimal commas and spaces in its fields."""
HEAD = 50
"""The rows that are looked at."""
ATTRIBUTES = r"""(?m)(?<=[ \t,;|])\{(?:['"].*)?\}$"""
"""NetworkX ends a row with a Python dict, unquoted."""

IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    titles: int = 0
    """The rows above the table."""
    names: list[str] | None = None
    start: int = 0
    """The rows above the first that is not known to be a title or the header."""


def quote_attributes(text: str) -> str:
    return re.sub(ATTRIBUTES, lambda found: '"' + found[0].replace('"', "'") + '"', text)


def split(line: Line, separator: str) -> list[str]:
    text = quote_attributes(line.text)
    if separator == " ":
        text = text.replace("\t", " ").strip()
    try:
        fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a field past the module's limit, as a long row is under the wrong separator
        fields = [text]
    return [field.strip() for field in fields]


def find_layout(head: list[Line], comments: list[Line], is_header: IsHeader) -> Layout:
    """A header with known names settles everything. Without one, the rows themselves decide."""
    return _below_header(head, is_header) or _from_rows(head, comments, is_header)


def _below_header(head: list[Line], is_header: IsHeader) -> Layout | None:
    best, found = None, None
    for separator in SEPARATORS:
        width = len(split(head[-1], separator))
        for at, line in enumerate(head):
            names = split(line, separator)
            if len(names) < 2 or not is_header(names):
                continue
            spaced = separator == " " and line.text[0] in ' "'  # pandas and R give their index no name
            if len(names) == width - 1 and (spaced or _is_above_row_names(head[at:], separator)):
                names = ["", *names]
            if separator == " " and len(names) != width:
                continue  # a title such as "Links from A to B"
            words = sum(bool(name) and not is_number(name) for name in names)
            rank = (len(names) == width, separator != " ", words)
            if best is None or rank > best:
                best, found = rank, (separator, at, names)
    if found is None:
        return None
    separator, at, names = found
    if at + 1 < len(head):
        below = split(head[at + 1], separator)
        _check_titles(head[:at], head[at], below, separator)
        # Only one of the two may end in a separator.
        if not any(names[len(below) :] + below[len(names) :]):
            names = (names + [""] * len(below))[: len(below)]
    return Layout(separator, len(names), at, names, at + 1)


def _is_above_row_names(lines: list[Line], separator: str) -> bool:
    """R's write.table starts each row with its own name in quotes, and leaves that out of the header."""
    rows = [split(line, separator) for line in lines[1:]]
    quoted = all(line.text.startswith('"') for line in lines)
    return quoted and any(row[-1] for row in rows) and len({row[0] for row in rows}) == len(rows)


def _check_titles(titles: list[Line], header: Line, below: list[str], separator: str) -> None:
    for title in titles:
        fields = split(title, separator)
        alike = all(fields) and list(map(is_number, fields)) == list(map(is_number, below))
        if alike and (is_number(fields[0]) or title.number + 1 == header.number):
            raise title.fault(
                f"could be a title or data, above the header in line {header.number}. "
                "Start the file with its header."
            )


def _from_rows(head: list[Line], comments: list[Line], is_header: IsHeader) -> Layout:
    separator = next((mark for mark in SEPARATORS if _separates(mark, head)), " ")
    rows = [split(line, separator) for line in head]
    [(usual, _)] = Counter(map(len, reversed(rows))).most_common(1)
    titles = next((at for at, row in enumerate(rows) if not _is_title(row, usual, rows[at + 1 :])), 0)
    width = len(rows[titles])
    if titles and len(rows[titles - 1]) == width - 1 and _is_above_row_names(head[titles - 1 :], separator):
        return Layout(separator, width, titles - 1, ["", *rows[titles - 1]], titles)
    # NumPy and SNAP write the header as a comment.
    above = [Line(number, text.lstrip("#% ")) for number, text in comments if number < head[titles].number]
    headers = (split(line, mark) for line in reversed(above[-HEAD:]) if line.text for mark in SEPARATORS)
    names = next((names for names in headers if len(names) == width and is_header(names)), None)
    return Layout(separator, width, titles, names, titles)


def _separates(mark: str, head: list[Line]) -> bool:
    """Titles are left out by judging the rows that start with a number, or else the later ones."""
    rows = [re.sub(r'"[^"]*"', "quoted", quote_attributes(line.text)) for line in head]
    rows = [row for row in rows if re.match(rf" *{NUMBER}([{SEPARATORS}]|$)", row)] or rows[len(rows) // 2 :]
    if any(re.fullmatch(rf" *{NUMBER} +{NUMBER}( .*)?", row.partition(mark)[0]) for row in rows):
        return False
    return 2 * sum(mark in row for row in rows) >= len(rows)


def _is_title(row: list[str], width: int, below: list[list[str]]) -> bool:
    """Words that do not fill the table's width, and that are not a damaged row of it."""
    filled = [field for field in row if field]
    if len(row) == width and (len(filled) > 1 or all(row[1:])):
        return False
    if not filled or is_number(filled[0]):
        return False
    return not any(field in other for field in filled[:2] if not is_number(field) for other in below)
