"""CSV, TSV and whitespace-separated tables, parsed by Arrow."""

import itertools
import re
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eigen_storage.errors import InputError
from eigen_storage.readers.tables.layout import HEAD, IsHeader, Layout, find_layout, quote_attributes, split
from eigen_storage.readers.tables.lines import LONGEST_LINE, Block, Line, read_blocks
from eigen_storage.readers.tables.numbers import is_number
from eigen_storage.readers.tables.table import Places, Table

MOST_COLUMNS = 50_000
SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"
OTHER_FORMATS = {
    r"(?i)%%MatrixMarket": "Matrix Market. End the file's name in .mtx",
    r"p +[a-z]+ +\d+ +\d+ *$": "DIMACS or PACE. End the file's name in .gr",
    r"(?i)<\?xml|<graphml|<gexf|\*vertices|graph *\[|(strict )?(di)?graph\b.*\{|\{ *($|\")|\[ *($|[\[{])": (
        "a format that is not read. Save the graph as an edge list"
    ),
}


def read_delimited(path: Path, encoding: str, is_header: IsHeader) -> Table:
    first, others = read_blocks(path, encoding)
    head = first.head(HEAD)
    _refuse_other_formats(first.comments[:1] + [line for line in head if not line.text.startswith("c ")][:1])
    layout = find_layout(head, first.comments, is_header)
    table, comments = parse(itertools.chain([first.without(layout.start)], others), layout)
    # Nothing above a header is data.
    top = head[layout.titles].number if layout.names else 0
    _check_comments([line for line in comments if line.number > top], head[-1], layout)
    notes: tuple[str, ...] = ()
    if layout.titles:
        more = f" and {layout.titles - 1} more" if layout.titles > 1 else ""
        notes = (f"line {head[0]}{more} skipped as a title",)
    above = tuple(line.text for line in first.comments if line.number < head[0].number)
    return replace(table, names=layout.names, notes=notes, comments=above)


def parse(blocks: Iterable[Block], layout: Layout) -> tuple[Table, list[Line]]:
    """The rows as a table of text, and the comments between them."""
    if layout.width > MOST_COLUMNS:
        raise InputError(
            f"The table has {layout.width:,} columns, and the limit is {MOST_COLUMNS:,}. Save it as .npy."
        )
    numbers, comments = [], []
    parsed: list[Future[list[pa.ChunkedArray]]] = []
    with ThreadPoolExecutor(1) as pool:  # parses one block while the next is read
        for block in blocks:
            numbers.append(block.numbers)
            comments += block.comments
            if parsed:
                parsed[-1].result()
            if len(block.rows):
                parsed.append(pool.submit(_parse_block, block, layout))
    columns = [
        pa.chunked_array([chunk for part in parsed for chunk in part.result()[at].chunks], pa.string())
        for at in range(layout.width)
    ]
    return Table(columns, None, Places(np.concatenate(numbers), "line"), separator=layout.separator), comments


def _parse_block(block: Block, layout: Layout) -> list[pa.ChunkedArray]:
    names = [str(column) for column in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(_as_strict_csv(block.content(), layout.separator.encode())),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2 * LONGEST_LINE),
            pyarrow.csv.ParseOptions(delimiter=layout.separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        raise _first_bad_row(block, layout) from error
    if len(table) != len(block.rows):  # a quote that is not closed swallows the rows after it
        raise _first_bad_row(block, layout)
    return list(map(pc.utf8_trim_whitespace, table.columns))


def _as_strict_csv(content: bytes, separator: bytes) -> bytes:
    """Arrow takes one character between fields, and a quote only at the very start of one."""
    if b"}" in content:
        content = quote_attributes(content.decode()).encode()
    if separator != b" ":
        padded_quote = rb'(?m)(^|[%b]) *("(?:[^"\n]|"")*")' % separator
        return re.sub(padded_quote, rb"\1\2", content) if b'"' in content and b' "' in content else content
    content = content.replace(b"\t", b" ")
    if b'"' in content:
        content = re.sub(rb'("[^"\n]*")|( ) +', rb"\1\2", content)
    else:
        content = re.sub(rb"  +", b" ", content)
    return content.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _first_bad_row(block: Block, layout: Layout) -> InputError:
    for line in block.head():
        if line.text.count('"') % 2 and re.search(f'(^|[{layout.separator}]) *"', line.text):
            return line.fault("has a quote that is not closed on that line. A field cannot span lines.")
        if (found := len(split(line, layout.separator))) != layout.width:
            return line.fault(f"has {found} field{'s' * (found > 1)}, where the table has {layout.width}.")
    return InputError(f"Lines {block.numbers[0]} to {block.numbers[-1]} have quotes that do not pair up.")


def _refuse_other_formats(lines: list[Line]) -> None:
    for line, (pattern, name) in itertools.product(lines, OTHER_FORMATS.items()):
        if re.match(pattern, line.text):
            raise line.fault(f"is from {name}.")


def _check_comments(comments: list[Line], row: Line, layout: Layout) -> None:
    """A value may start with a comment's mark, as a hashtag and a spreadsheet's #N/A do."""
    value = SPREADSHEET_ERROR if is_number(split(row, layout.separator)[0]) else r"[#%]\w"
    for comment in comments:
        if re.match(value, comment.text) and len(split(comment, layout.separator)) == layout.width:
            raise comment.fault(
                f"could be a comment or data. Put a space after {comment.text[0]}, or quote the value."
            )
