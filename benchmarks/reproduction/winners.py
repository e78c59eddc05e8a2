"""Records as presets. Only validation scores decide."""

from collections.abc import Iterable
from dataclasses import replace

from benchmarks.reproduction.records import Record
from trainer import presets
from trainer.models import model_type
from trainer.presets import Preset


def write_presets(records: Iterable[Record]) -> None:
    """The best of a search, the defaults and their averaged forms, where there was a search. A paper's
    settings are given their score.

    Scores over some of the splits, or from a configuration for each, compare with no others and are left out.
    """
    for record in sorted(records, key=lambda record: record.cell.settings != "tuned"):
        cell, budget, val = record.cell, record.budget, record.result["val_mean"]
        if budget.splits or budget.per_split or cell.fixed or record.result["failed"]:
            continue
        held = presets.read(cell.dataset) if cell.dataset in presets.names() else []
        same = {p.origin: p for p in held if (p.model, p.split_protocol) == (cell.model, cell.split_protocol)}
        rival = same.get("search")
        if cell.settings == "paper":
            if "paper" in same and not budget.epochs:
                presets.save(cell.dataset, replace(same["paper"], val=val))
        elif cell.settings != "preset" and (val > rival.val if rival else cell.settings == "tuned"):
            # The data set chooses the metric, and the store any k that was not searched.
            unsearched = {"metric", "k"} - model_type(cell.model).space.keys()
            settings = {name: x for name, x in record.config["settings"].items() if name not in unsearched}
            steps = [rival.source] if cell.settings == "averaged" else []
            source = "; ".join([*steps, f"{record.command} --write-presets"])
            presets.save(
                cell.dataset, Preset(cell.model, cell.split_protocol, "search", source, val, settings)
            )
