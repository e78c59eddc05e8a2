"""What a comparison found: its models in order, and how far each lies from the best."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scipy.special import stdtrit

from eigen_trainer.config.configuration import FORMAT_VERSION
from eigen_trainer.runs.results import RunResult, percent, spread

CONFIDENCE = 0.95


class Difference(NamedTuple):
    """The mean of paired differences in test score, with Student's interval if there are two pairs."""

    mean: float
    low: float | None
    high: float | None
    pairs: int

    @classmethod
    def of(cls, result: RunResult, best: RunResult) -> Difference | None:
        """A pair is a split, whose seeds share its test nodes and so are averaged. On one split, a seed."""
        theirs = {(fit.split, fit.seed): fit.test.get(best.metric) for fit in best.fits}
        by_split = defaultdict(list)
        for fit in result.fits:
            if best.metric in fit.test and (other := theirs.get((fit.split, fit.seed))) is not None:
                by_split[fit.split].append(fit.test[best.metric] - other)
        if not (groups := list(by_split.values())):
            return None
        gaps = list(map(statistics.fmean, groups)) if len(groups) > 1 else groups[0]
        mean, pairs = statistics.fmean(gaps), len(gaps)
        if pairs == 1:
            return cls(mean, None, None, pairs)
        reach = float(stdtrit(pairs - 1, (1 + CONFIDENCE) / 2)) * statistics.stdev(gaps) / math.sqrt(pairs)
        return cls(mean, mean - reach, mean + reach, pairs)

    def __str__(self) -> str:
        mean, *ends = (f"{100 * x:+.2f}" for x in self[:3] if x is not None)
        return f"{mean} [{', '.join(ends)}]" if ends else mean


@dataclass(frozen=True)
class Contender:
    """One model's result, or why it has none."""

    model: str
    settings: str
    """Where they come from, in words."""
    result: RunResult | None
    failure: str | None = None


@dataclass(frozen=True)
class Comparison:
    out: Path
    entries: tuple[Contender, ...]
    """The best on validation first, and those that failed last."""

    @property
    def best(self) -> RunResult:
        assert self.entries[0].result is not None
        return self.entries[0].result

    def difference(self, entry: Contender) -> Difference | None:
        """From the best on validation, which itself has none."""
        return (
            Difference.of(entry.result, self.best) if entry.result and entry.result is not self.best else None
        )

    def table(self) -> dict[str, Any]:
        """For JSON. Each `run` is a folder within `out`; the outer one is the winner's."""
        rows = []
        for entry in self.entries:
            row: dict[str, Any] = {"model": entry.model, "settings": entry.settings, "failure": entry.failure}
            if entry.result and entry.result.out:
                row |= entry.result.table() | {"run": str(entry.result.out.relative_to(self.out))}
            gap = self.difference(entry)
            rows.append(row | {"difference": gap and gap._asdict()})
        best = {"best": rows[0]["model"], "run": rows[0]["run"]}
        return {"format_version": FORMAT_VERSION, "out": str(self.out), **best, "models": rows}

    def __str__(self) -> str:
        name = max(len("model"), *(len(entry.model) for entry in self.entries))
        origin = max(len("settings"), *(len(entry.settings) for entry in self.entries))

        def line(model: str, settings: str, rest: str) -> str:
            return f"{model:<{name}}  {settings:<{origin}}  {rest}"

        cells = "{:>6}  {:>14}  {:>14}  {:>23}  {:>8}  {:>7}".format
        lines = [
            f"Models {self.best.subject}, the best fair validation score first",
            line(
                "model",
                "settings",
                cells("fair", "val", "test", "test less the first's", "epochs", "seconds"),
            ),
        ]
        for entry in self.entries:
            rest = f"failed: {entry.failure}"
            if r := entry.result:
                scores = percent(r.fair_mean), spread(r.val_mean, r.val_std), spread(r.test_mean, r.test_std)
                rest = cells(
                    *scores, str(self.difference(entry) or ""), f"{r.epochs:,}", f"{r.train_seconds:.1f}"
                )
                rest += f"  {r.failed} of {len(r.fits)} fits diverged" if r.failed else ""
            lines.append(line(entry.model, entry.settings, rest))
        key = f"Mean ± standard deviation over the fits, and [a paired {CONFIDENCE:.0%} interval]."
        return "\n".join([*lines, f"{key} Written to {self.out}"])
