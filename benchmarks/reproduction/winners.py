"""Records as presets. Only validation scores decide."""

from collections.abc import Iterable
from dataclasses import replace

from benchmarks.reproduction.records import Record
from eigen_trainer.config import presets
from eigen_trainer.config.presets import Preset
from eigen_trainer.models import model_type


def write_presets(records: Iterable[Record]) -> None:
    """A search's winner replaces a preset that scored less, and so do the defaults, which a short search may
    not reach. A paper's settings are given their score.

    Scores over some of the splits, or from a configuration for each, compare with no others and are left out.
    """
    for record in sorted(records, key=lambda record: record.cell.settings != "tuned"):
        cell, budget, val = record.cell, record.budget, record.result["val_mean"]
        if budget.splits or budget.per_split or cell.fixed or record.result["failed"]:
            continue
        held = presets.read(cell.dataset) if cell.dataset in presets.names() else []
        same = {p.origin: p for p in held if (p.model, p.split_protocol) == (cell.model, cell.split_protocol)}
        if cell.settings == "paper" and "paper" in same and not budget.epochs:
            presets.save(cell.dataset, replace(same["paper"], val=val))
        elif cell.settings in ("tuned", "defaults") and (
            val > same["search"].val if "search" in same else cell.settings == "tuned"
        ):
            # The data set chooses the metric, and the store any k that was not searched.
            unsearched = {"metric", "k"} - model_type(cell.model).space.keys()
            settings = {name: x for name, x in record.config["settings"].items() if name not in unsearched}
            fair = record.result.get("fair_mean")
            winner = Preset(cell.model, cell.split_protocol, "search", record.command, val, settings, fair)
            presets.save(cell.dataset, winner)
