"""A table as Markdown: our test scores, each marked with its protocol, and the published ones in brackets."""

from collections.abc import Mapping

from benchmarks.provenance import caption
from benchmarks.reproduction.records import COMMAND, Record
from benchmarks.reproduction.tables import ON_REQUEST, Cell, PaperTable, TableRow
from eigen_trainer.runs.results import spread

WIDEST = 8
"""With more data sets than this, they are the rows."""
SETTINGS = {"paper": "the authors' settings", "preset": "the preset", "defaults": "untuned"}
SPLITS = {"published": "the data set's splits", "balanced": "our class-balanced 60/20/20 splits"}


def markdown(table: PaperTable, results: Mapping[Cell, Record]) -> str:
    marks: dict[str, int] = {}

    def entry(row: TableRow, dataset: str) -> str:
        theirs = table.published.get(row.name, {}).get(dataset)
        if (cell := table.cell(row, dataset)) is None:
            ours = "quoted"
        elif record := results.get(cell):
            ours = f"{_score(record)} [{marks.setdefault(protocol(record), len(marks) + 1)}]"
        else:
            ours = "not run"
        return f"{ours} ({theirs})" if theirs else ours

    grid = [["", *table.datasets]]
    grid += [[_heading(row), *(entry(row, dataset) for dataset in table.datasets)] for row in table.rows]
    if len(table.datasets) > WIDEST:
        grid = [list(column) for column in zip(*grid, strict=True)]
    grid.insert(1, ["---", *["--:"] * (len(grid[0]) - 1)])
    parts = [
        f"## {table.title}",
        "\n".join(f"| {' | '.join(line)} |" for line in grid),
        "Mean test score in %, ± its standard deviation over the splits, ours and theirs. " + table.note,
        "\n".join(f"- [{mark}] {text}." for text, mark in marks.items()),
        "\n".join(dict.fromkeys(caption(results[c].provenance) for c in table.cells if c in results)),
        _unequal(table, results),
        _missing(table, results),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def protocol(record: Record) -> str:
    cell, budget = record.cell, record.budget
    tuning = SETTINGS.get(cell.settings) or f"the best of {budget.trials} trials on validation"
    if budget.tuning_splits:
        tuning += f", over the first {budget.tuning_splits} splits"
    parts = [
        ("Only the first" if budget.splits else "All")
        + f" {len(record.config['splits'])} of "
        + SPLITS[cell.split_protocol],
        "each split tuned by itself" if budget.per_split else "one configuration for all",
        tuning,
        f"at most {budget.epochs} epochs" if budget.epochs else "",
    ]
    return "; ".join(filter(None, parts))


def _heading(row: TableRow) -> str:
    if row.model is None or row.settings == "preset":
        return row.name
    return f"{row.name}, `{row.model}`" + (f", {SETTINGS[row.settings]}" if row.settings in SETTINGS else "")


def _score(record: Record) -> str:
    result = record.result
    which = f" `{record.config['model']}`" if record.cell.settings == "preset" else ""
    lost = f", without {result['failed']} diverged fits" if result["failed"] else ""
    return spread(result["test_mean"], result["test_std"]) + which + lost


def _unequal(table: PaperTable, results: Mapping[Cell, Record]) -> str:
    tuned = [results[cell] for cell in table.cells if cell in results and cell.settings == "tuned"]
    mixed = [name for name in table.datasets if len({r.budget for r in tuned if r.cell.dataset == name}) > 1]
    return f"**The models had unequal tuning budgets on {', '.join(mixed)}.**" if mixed else ""


def _missing(table: PaperTable, results: Mapping[Cell, Record]) -> str:
    cells = [cell for cell in table.cells if cell not in results]
    lacking = {cell.dataset for cell in cells}
    command = f"{COMMAND} --table {table.name}"
    commands = [command] if lacking - {*ON_REQUEST} else []
    commands += [f"{command} --dataset {name}" for name in ON_REQUEST if name in lacking]
    if any(cell.settings == "preset" for cell in cells):
        commands.append(f"{COMMAND} --model ppgnn-plus --write-presets  # where there is no preset yet")
    return "\n".join(["For the cells that are not run:", "", "```", *commands, "```"]) if commands else ""
