"""A comparison's table for a paper, as LaTeX, Markdown and CSV. Users' text stays text in each."""

import re
from collections.abc import Callable

from eigen_storage.system.files.outputs import replacing
from eigen_trainer.runs.results import percent, spread
from eigen_trainer.runs.tables import write_table
from eigen_trainer.sweeps.ranking import CONFIDENCE, Comparison, Contender, Difference

HEADINGS = ["Model", "Settings", "Fair validation", "Validation", "Test", "Test less the first's"]
SCORES = ("metric", "fair_mean", "val_mean", "val_std", "test_mean", "test_std", "failed")
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    **{each: f"\\{each}" for each in "&%$#_{}"},
}


def write_tables(comparison: Comparison) -> None:
    """table.tex, table.md and table.csv, in its folder."""
    import pyarrow as pa

    for name, typeset in (("table.tex", latex), ("table.md", markdown)):
        with replacing(comparison.out / name) as partial:
            partial.write_text(typeset(comparison), "utf-8", "replace")
    rows = [_numbers(comparison, entry) for entry in comparison.entries]
    write_table(pa.Table.from_pylist(rows), comparison.out / "table.csv")


def latex(comparison: Comparison) -> str:
    """It needs the package booktabs."""

    def text(words: str) -> str:
        return re.sub(r"(?<![\w.])-(?=\d)", "$-$", words.translate(str.maketrans(LATEX)))

    heading, *rows = (" & ".join(row) + r" \\" for row in _cells(comparison, text))
    grid = [
        r"\begin{tabular}{llrrrr}",
        r"\toprule",
        heading,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    caption = rf"\caption{{{text(_caption(comparison))}}}"
    return "\n".join([r"\begin{table}", r"\centering", caption, *grid, r"\end{table}", ""])


def markdown(comparison: Comparison) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", words)

    heading, *rows = (f"| {' | '.join(row)} |" for row in _cells(comparison, text))
    return "\n".join([heading, "|---|---|--:|--:|--:|--:|", *rows, "", text(_caption(comparison)), ""])


def _cells(comparison: Comparison, text: Callable[[str], str]) -> list[list[str]]:
    rows = [HEADINGS]
    for entry in comparison.entries:
        if r := entry.result:
            lost = f", {r.failed} of {len(r.fits)} fits diverged" if r.failed else ""
            scores = percent(r.fair_mean), spread(r.val_mean, r.val_std), spread(r.test_mean, r.test_std)
            rows.append(
                [entry.model, entry.settings + lost, *scores, str(comparison.difference(entry) or "")]
            )
        else:
            rows.append([entry.model, entry.settings, "failed", "", "", ""])
    return [list(map(text, row)) for row in rows]


def _caption(comparison: Comparison) -> str:
    return (
        f"Models {' '.join(comparison.best.subject.split())}: mean ± standard deviation over "
        f"{len(comparison.best.fits)} fits. In brackets, a paired {CONFIDENCE:.0%} interval."
    )


def _numbers(comparison: Comparison, entry: Contender) -> dict[str, object]:
    """Unrounded, and as fractions."""
    gap = comparison.difference(entry)
    return {
        "model": entry.model,
        "settings": entry.settings,
        **{name: getattr(entry.result, name, None) for name in SCORES},
        **{f"difference_{name}": getattr(gap, name, None) for name in Difference._fields},
        "failure": entry.failure,
    }
