"""The accuracy that the project aims at. Only results over all splits and epochs count."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from benchmarks.reproduction.records import Record
from benchmarks.reproduction.tables import (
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
    "pubmed": 89.7,
    "texas": 85.5,
    "wisconsin": 87.0,
}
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
    for name, least in PRESETS.items():
        text = f"The preset reaches {least} on {name}"
        yield (f"{text}: {tuned[name]:.2f}", tuned[name] >= least) if name in tuned else (text, None)

    ours, theirs = scores(poster, AUTHORS_CLENSHAW), poster.published["ClenshawGCN"]
    near = sum(score >= float(theirs[name].split()[0]) - CLENSHAW_POINTS for name, score in ours.items())
    undecided = near < CLENSHAW_SETS <= near + len(poster.datasets) - len(ours)
    text = f"ClenshawGCN is at most {CLENSHAW_POINTS} points below the poster on {CLENSHAW_SETS} of its sets"
    yield f"{text}: {near} of the {len(ours)} that were run", None if undecided else near >= CLENSHAW_SETS

    untuned, gcn, mlp = (scores(table, row) for row in UNTUNED)
    for text, rival, slack in (
        (f"within {DEFAULT_POINTS} points of the presets", tuned, DEFAULT_POINTS),
        ("ahead of untuned GCN", gcn, 0),
        ("ahead of untuned MLP", mlp, 0),
    ):
        leads = [score - rival[name] for name, score in untuned.items() if name in rival]
        so_far = f": {fmean(leads):+.2f} over {len(leads)} of {len(table.datasets)} sets" if leads else ""
        met = fmean(leads) > -slack if len(leads) == len(table.datasets) else None
        yield f"Untuned defaults are on average {text}{so_far}", met
