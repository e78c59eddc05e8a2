"""The tables: their rows and columns, and the figures that were published for them."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

Settings = Literal["tuned", "paper", "preset", "defaults"]

FIRST = ("ppgnn-plus", "ppgnn", "clenshaw", "gprgnn", "bernnet", "gcn", "mlp")
"""These models are run on every data set before any other is."""
SMALLEST_FIRST = (
    *("texas", "cornell-pre2022", "cornell", "wisconsin", "chameleon-filtered", "cora", "citeseer"),
    *("chameleon", "squirrel-filtered", "actor", "minesweeper", "squirrel", "photo", "tolokers"),
    *("computers", "pubmed", "cornell5"),
)
ON_REQUEST = ("wiki-cs", "cora-full", "penn94", "flickr", "ogbn-arxiv")
"""Large downloads and long jobs, which run only when --dataset names them."""


@dataclass(frozen=True)
class Cell:
    """One figure of ours. Tables that share a cell share its result."""

    dataset: str
    split_protocol: str
    model: str
    settings: Settings
    """Found by a search, a paper's own, those of `--preset DATASET`, or the model's defaults."""
    fixed: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class TableRow:
    name: str
    """As in the file of published figures."""
    model: str | None
    """None if the row is only quoted."""
    settings: Settings = "tuned"
    fixed: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class PaperTable:
    name: str
    title: str
    datasets: tuple[str, ...]
    rows: tuple[TableRow, ...]
    note: str
    balanced: tuple[str, ...] = ()
    """The data sets that take the poster's splits."""

    def cell(self, row: TableRow, dataset: str) -> Cell | None:
        protocol = "balanced" if dataset in self.balanced else "published"
        return Cell(dataset, protocol, row.model, row.settings, row.fixed) if row.model else None

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.rows for dataset in self.datasets if (cell := self.cell(row, dataset))]

    @cached_property
    def published(self) -> dict[str, dict[str, str]]:
        """By row and data set, as printed."""
        if not (path := Path(__file__).parent / "published" / f"{self.name}.csv").exists():
            return {}
        return {line.pop("row"): line for line in csv.DictReader(path.read_text("utf-8").splitlines())}


ROWS = {
    row.name: row
    for row in (
        TableRow("LR", "lr"),
        TableRow("MLP", "mlp"),
        TableRow("SGC", "sgc"),
        TableRow("GCN", "gcn"),
        TableRow("SuperGAT", "supergat"),
        TableRow("Geom-GCN", None),
        TableRow("H2GCN", "h2gcn"),
        TableRow("TDGNN", None),
        TableRow("GFIR (unconstrained)", "gfir", fixed=(("dropout", 0.0), ("weight_decay", 0.0))),
        TableRow("GFIR (constrained)", "gfir"),
        TableRow("FAGCN", "fagcn"),
        TableRow("APPNP", "appnp"),
        TableRow("LGC", "lgc"),
        TableRow("GPR-GNN", "gprgnn"),
        TableRow("AdaGNN", "adagnn"),
        TableRow("BernNet", "bernnet"),
        TableRow("ARMA", "arma"),
        TableRow("UFG", None),
        TableRow("GCNII", "gcnii"),
        TableRow("MixHop", "mixhop"),
        TableRow("GCN+JK", "gcn-jk"),
        TableRow("ClenshawGCN", "clenshaw"),
        TableRow("ClenshawGCN (-Act)", "clenshaw-no-act"),
        TableRow("ClenshawGCN (-Act-W)", "clenshaw-no-act-no-w"),
        TableRow("PP-GNN", "ppgnn"),
        TableRow("PP-GNN+ (ours)", "ppgnn-plus"),
        TableRow("PP-GNN (Low)", "ppgnn-low"),
        TableRow("PP-GNN (High)", "ppgnn-high"),
        TableRow("PP-GNN (GPR+Low)", "ppgnn-gpr-low"),
        TableRow("PP-GNN (GPR+High)", "ppgnn-gpr-high"),
    )
}
AUTHORS_CLENSHAW = TableRow("ClenshawGCN", "clenshaw", "paper")
PLUS = ROWS["PP-GNN+ (ours)"]
PRESET = TableRow("Our best PP-GNN", PLUS.model, "preset")
UNTUNED = tuple(TableRow(name, ROWS[name].model, "defaults") for name in (PLUS.name, "GCN", "MLP"))
ABLATED = TableRow("PP-GNN+ with k=0", PLUS.model, "defaults", (("k", 0),))


def _rows(names: str) -> tuple[TableRow, ...]:
    return tuple(ROWS[name] for name in names.split(", "))


_BASELINES = _rows(
    "LR, MLP, SGC, GCN, SuperGAT, Geom-GCN, H2GCN, TDGNN, GFIR (unconstrained), GFIR (constrained), FAGCN, "
    "APPNP, LGC, GPR-GNN, AdaGNN, BernNet, ARMA, UFG, ClenshawGCN"
)
_POSTER = ("chameleon", "squirrel", "actor", "texas", "cornell-pre2022", "cora", "citeseer", "pubmed")
_PPGNN = (
    "In brackets, Lingam et al.: published splits, each tuned by itself, with 20 trials for PP-GNN and 100 "
    "for the baselines. * marks a figure that they took from another paper. OOM is out of memory."
)
_LEAK = "Chameleon and Squirrel hold duplicated nodes, which leak training labels into the test set."
_CORNELL = "The published Cornell is very likely the one from before its correction in 2022."

TABLES = {
    table.name: table
    for table in (
        PaperTable(
            "1",
            "PP-GNN's Table 1: heterophilic graphs",
            ("texas", "wisconsin", "squirrel", "chameleon", "cornell-pre2022"),
            (*_BASELINES, ROWS["PP-GNN"], PLUS, PRESET),
            f"{_PPGNN} Their Table 9 gives PP-GNN 56.86 on Squirrel and 67.74 on Chameleon, whose features "
            f"they reduced to 500. {_CORNELL} {_LEAK}",
        ),
        PaperTable(
            "2",
            "PP-GNN's Table 2: homophilic graphs",
            ("cora-full", "wiki-cs", "citeseer", "pubmed", "cora", "computers", "photo"),
            (*_BASELINES, ROWS["PP-GNN"], PLUS, PRESET),
            f"{_PPGNN} Cora-Full, Computers and Photo have no published splits: both sides draw ten, with 20 "
            "training and 30 validation nodes per class, but not the same ten.",
        ),
        PaperTable(
            "3",
            "PP-GNN's Table 3: large graphs",
            ("flickr", "ogbn-arxiv"),
            (
                *(row for row in _BASELINES if row.model != "gfir" and row.name != "Geom-GCN"),
                *(ROWS["PP-GNN"], TableRow("PP-GNN", "ppgnn", "paper"), PLUS),
            ),
            _PPGNN,
        ),
        PaperTable(
            "4",
            "PP-GNN's Table 4: its filters, one by one",
            ("squirrel", "chameleon", "citeseer", "cora"),
            _rows("PP-GNN (Low), PP-GNN (High), PP-GNN (GPR+Low), PP-GNN (GPR+High), GPR-GNN, PP-GNN"),
            f"{_PPGNN} Their GPR-GNN row repeats UFG's figures, so those of Tables 1 and 2 are shown.",
        ),
        PaperTable(
            "poster",
            "The ClenshawGCN poster's comparison",
            _POSTER,
            (*_rows("MLP, GCN, GCNII, H2GCN, MixHop, GCN+JK, ClenshawGCN"), AUTHORS_CLENSHAW, ROWS["PP-GNN"]),
            "In brackets, Guo and Wei: twenty class-balanced 60/20/20 splits, though not our twenty. "
            f"Their baselines are from other papers. Nothing here compares with Tables 1 to 4. {_CORNELL}",
            balanced=_POSTER,
        ),
        PaperTable(
            "ablation",
            "The ClenshawGCN poster's ablation",
            ("squirrel", "chameleon", "pubmed", "penn94"),
            _rows("ClenshawGCN, ClenshawGCN (-Act), ClenshawGCN (-Act-W)"),
            "In brackets, Guo and Wei. They do not name Penn94's splits; ours are the five published ones.",
            balanced=_POSTER,
        ),
        PaperTable(
            "more",
            "Graphs that are in neither paper's tables on these splits",
            (
                "chameleon-filtered",
                "squirrel-filtered",
                "minesweeper",
                "tolokers",
                "cornell",
                "actor",
                "cornell5",
            ),
            (*_rows("MLP, GCN, GPR-GNN, BernNet, ClenshawGCN, PP-GNN"), PLUS, PRESET),
            "Minesweeper and Tolokers are scored by ROC AUC. The filtered graphs have no duplicated nodes.",
        ),
        PaperTable(
            "defaults",
            "Untuned defaults against presets, and against no eigenpairs",
            SMALLEST_FIRST,
            (PRESET, *UNTUNED, ABLATED),
            "Minesweeper and Tolokers are scored by ROC AUC.",
        ),
    )
}


def running_order(cell: Cell) -> tuple:
    """Within a data set, presets come after the searches that they may come from."""
    rank = FIRST.index(cell.model) if cell.model in FIRST else len(FIRST)
    size = (*SMALLEST_FIRST, *ON_REQUEST).index(cell.dataset)
    return cell.model not in FIRST, size, cell.settings == "preset", cell.split_protocol != "published", rank
