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
class Row:
    name: str
    """As in the file of published figures."""
    model: str | None
    """None if the row is only quoted."""
    settings: Settings = "tuned"
    fixed: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    datasets: tuple[str, ...]
    rows: tuple[Row, ...]
    note: str
    balanced: tuple[str, ...] = ()
    """The data sets that take the poster's splits."""

    def cell(self, row: Row, dataset: str) -> Cell | None:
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
        Row("LR", "lr"),
        Row("MLP", "mlp"),
        Row("SGC", "sgc"),
        Row("GCN", "gcn"),
        Row("SuperGAT", "supergat"),
        Row("Geom-GCN", None),
        Row("H2GCN", "h2gcn"),
        Row("TDGNN", None),
        Row("GFIR (unconstrained)", "gfir", fixed=(("dropout", 0.0), ("weight_decay", 0.0))),
        Row("GFIR (constrained)", "gfir"),
        Row("FAGCN", "fagcn"),
        Row("APPNP", "appnp"),
        Row("LGC", "lgc"),
        Row("GPR-GNN", "gprgnn"),
        Row("AdaGNN", "adagnn"),
        Row("BernNet", "bernnet"),
        Row("ARMA", "arma"),
        Row("UFG", None),
        Row("GCNII", "gcnii"),
        Row("MixHop", "mixhop"),
        Row("GCN+JK", "gcn-jk"),
        Row("ClenshawGCN", "clenshaw"),
        Row("ClenshawGCN (-Act)", "clenshaw-no-act"),
        Row("ClenshawGCN (-Act-W)", "clenshaw-no-act-no-w"),
        Row("PP-GNN", "ppgnn"),
        Row("PP-GNN+ (ours)", "ppgnn-plus"),
        Row("PP-GNN (Low)", "ppgnn-low"),
        Row("PP-GNN (High)", "ppgnn-high"),
        Row("PP-GNN (GPR+Low)", "ppgnn-gpr-low"),
        Row("PP-GNN (GPR+High)", "ppgnn-gpr-high"),
    )
}
AUTHORS_CLENSHAW = Row("ClenshawGCN", "clenshaw", "paper")
PLUS = ROWS["PP-GNN+ (ours)"]
PRESET = Row("Our best PP-GNN", PLUS.model, "preset")
UNTUNED = tuple(Row(name, ROWS[name].model, "defaults") for name in (PLUS.name, "GCN", "MLP"))


def _rows(names: str) -> tuple[Row, ...]:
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
        Table(
            "1",
            "PP-GNN's Table 1: heterophilic graphs",
            ("texas", "wisconsin", "squirrel", "chameleon", "cornell-pre2022"),
            (*_BASELINES, ROWS["PP-GNN"], PLUS, PRESET),
            f"{_PPGNN} Their Table 9 gives PP-GNN 56.86 on Squirrel and 67.74 on Chameleon, whose features "
            f"they reduced to 500. {_CORNELL} {_LEAK}",
        ),
        Table(
            "2",
            "PP-GNN's Table 2: homophilic graphs",
            ("cora-full", "wiki-cs", "citeseer", "pubmed", "cora", "computers", "photo"),
            (*_BASELINES, ROWS["PP-GNN"], PLUS, PRESET),
            f"{_PPGNN} Cora-Full, Computers and Photo have no published splits: both sides draw ten, with 20 "
            "training and 30 validation nodes per class, but not the same ten.",
        ),
        Table(
            "3",
            "PP-GNN's Table 3: large graphs",
            ("flickr", "ogbn-arxiv"),
            (
                *(row for row in _BASELINES if row.model != "gfir" and row.name != "Geom-GCN"),
                *(ROWS["PP-GNN"], Row("PP-GNN", "ppgnn", "paper"), PLUS),
            ),
            _PPGNN,
        ),
        Table(
            "4",
            "PP-GNN's Table 4: its filters, one by one",
            ("squirrel", "chameleon", "citeseer", "cora"),
            _rows("PP-GNN (Low), PP-GNN (High), PP-GNN (GPR+Low), PP-GNN (GPR+High), GPR-GNN, PP-GNN"),
            f"{_PPGNN} Their GPR-GNN row repeats UFG's figures, so those of Tables 1 and 2 are shown.",
        ),
        Table(
            "poster",
            "The ClenshawGCN poster's comparison",
            _POSTER,
            (*_rows("MLP, GCN, GCNII, H2GCN, MixHop, GCN+JK, ClenshawGCN"), AUTHORS_CLENSHAW, ROWS["PP-GNN"]),
            "In brackets, Guo and Wei: twenty class-balanced 60/20/20 splits, though not our twenty. "
            f"Their baselines are from other papers. Nothing here compares with Tables 1 to 4. {_CORNELL}",
            balanced=_POSTER,
        ),
        Table(
            "ablation",
            "The ClenshawGCN poster's ablation",
            ("squirrel", "chameleon", "pubmed", "penn94"),
            _rows("ClenshawGCN, ClenshawGCN (-Act), ClenshawGCN (-Act-W)"),
            "In brackets, Guo and Wei. They do not name Penn94's splits; ours are the five published ones.",
            balanced=_POSTER,
        ),
        Table(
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
        Table(
            "defaults",
            "Untuned defaults against presets",
            SMALLEST_FIRST,
            (PRESET, *UNTUNED),
            "Minesweeper and Tolokers are scored by ROC AUC.",
        ),
    )
}


def running_order(cell: Cell) -> tuple:
    """Within a data set, presets come after the searches that they may come from."""
    rank = FIRST.index(cell.model) if cell.model in FIRST else len(FIRST)
    size = (*SMALLEST_FIRST, *ON_REQUEST).index(cell.dataset)
    return cell.model not in FIRST, size, cell.settings == "preset", cell.split_protocol != "published", rank
