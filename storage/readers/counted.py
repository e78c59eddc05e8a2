"""Edge lists whose first row declares their size, which shows whether any of the file is missing."""

import logging
import re

from storage.errors import InputError
from storage.graph import Graph
from storage.readers.edge_list import id_column
from storage.readers.ids import graph_of_ids
from storage.readers.text import Text

log = logging.getLogger(__name__)


def read_counted(text: Text, header: str, expected: str) -> Graph:
    """`header` is a pattern that captures the node and edge counts, and `expected` says it in words."""
    if not (match := re.fullmatch(header, text.first_row.strip())):
        raise text.fault(0, f"is not {expected}.")
    nodes, edges = map(int, match.groups())
    body = text.without_first_row()
    columns = body.columns()
    if len(columns) != 2:
        raise body.fault(0, "is not two ids.")
    if len(columns[0]) != edges:
        raise InputError(
            f"The header declares {edges:,} edges, but {len(columns[0]):,} follow. Is it cut off?"
        )
    graph = graph_of_ids(id_column(body, columns[0]), id_column(body, columns[1]))
    if graph.nodes != nodes:
        log.warning(
            "The header declares %d nodes. The graph has the %d that occur in edges.", nodes, graph.nodes
        )
    return graph
