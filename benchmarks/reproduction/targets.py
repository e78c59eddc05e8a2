"""The accuracy that the project aims at. Only results over all splits and epochs count."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from benchmarks.reproduction.records import Record
from benchmarks.reproduction.tables import (
    ABLATED,
    AUTHORS_CLENSHAW,
    PRESET,
    TABLES,
    UNTUNED,
    Cell,
    PaperTable,
    TableRow,
)

PRESETS = {
    "chameleon": 74.1,
    "squirrel": 64.2,
    "cora": 88.3,
    "citeseer": 77.2,
    "pubmed": 90.1,
    "texas": 85.5,
    "wisconsin": 87.0,
}
DEFAULTS = {
    "minesweeper": 96,
    "tolokers": 85,
    "squirrel-filtered": 44.5,
    "chameleon-filtered": 44.5,
    "cornell5": 85,
    "chameleon": 77,
    "squirrel": 70,
}
PAIRS_POINTS, PAIRS_SETS = 1, 5
"""ogbn-arxiv without features is to be the sixth, and is no cell of a table."""
CLENSHAW_POINTS, CLENSHAW_SETS = 1.5, 6
DEFAULT_POINTS = 2


def verdicts(results: Mapping[Cell, Record]) -> Iterator[tuple[str, bool | None]]:
    """Each target with what was measured, and whether it is met: None until enough has been run to say."""

    def scores(table: PaperTable, row: TableRow) -> dict[str, float]:
        found = {name: results.get(table.cell(row, name)) for name in table.datasets}
        whole = {name: r for name, r in found.items() if r and not (r.budget.splits or r.budget.epochs)}
        return {name: 100 * r.result["test_mean"] for name, r in whole.items() if not r.result["failed"]}

    table, poster = TABLES["defaults"], TABLES["poster"]
    tuned = scores(table, PRESET)
    untuned, gcn, mlp, ablated = (scores(table, row) for row in (*UNTUNED, ABLATED))
    for who, floors, found in (("The preset", PRESETS, tuned), ("The default", DEFAULTS, untuned)):
        for name, least in floors.items():
            text = f"{who} reaches {least} on {name}"
            yield (f"{text}: {found[name]:.2f}", found[name] >= least) if name in found else (text, None)

    gains = [score - ablated[name] >= PAIRS_POINTS for name, score in untuned.items() if name in ablated]
    text = f"Eigenpairs add {PAIRS_POINTS} point on {PAIRS_SETS} sets"
    yield _enough(text, gains, PAIRS_SETS, len(table.datasets))

    ours, theirs = scores(poster, AUTHORS_CLENSHAW), poster.published["ClenshawGCN"]
    near = [score >= float(theirs[name].split()[0]) - CLENSHAW_POINTS for name, score in ours.items()]
    text = f"ClenshawGCN is at most {CLENSHAW_POINTS} points below the poster on {CLENSHAW_SETS} of its sets"
    yield _enough(text, near, CLENSHAW_SETS, len(poster.datasets))

    for text, rival, slack in (
        (f"within {DEFAULT_POINTS} points of the presets", tuned, DEFAULT_POINTS),
        ("ahead of untuned GCN", gcn, 0),
        ("ahead of untuned MLP", mlp, 0),
    ):
        leads = [score - rival[name] for name, score in untuned.items() if name in rival]
        so_far = f": {fmean(leads):+.2f} over {len(leads)} of {len(table.datasets)} sets" if leads else ""
        met = fmean(leads) > -slack if len(leads) == len(table.datasets) else None
        yield f"Untuned defaults are on average {text}{so_far}", met


def _enough(text: str, met: list[bool], wanted: int, sets: int) -> tuple[str, bool | None]:
    """A target that must hold on `wanted` of so many `sets`, of which some have been run."""
    undecided = sum(met) < wanted <= sum(met) + sets - len(met)
    return f"{text}: {sum(met)} of the {len(met)} that were run", None if undecided else sum(met) >= wanted
