"""A store's summary as a few lines for a person."""

from typing import Any

SINGULAR = {"nodes": "node", "edges": "edge", "features": "feature", "classes": "class", "splits": "split"}


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def describe(title: str, summary: dict[str, Any]) -> str:
    counts = [count(summary[many], one, many) for many, one in SINGULAR.items() if summary.get(many)]
    certificate, provenance = summary["certificate"], summary["provenance"]
    risk = certificate["miss_probability"]
    complete = f"no pair missing (probe, risk ≤ {risk:.0e})" if risk else "no pair missing (whole spectrum)"
    rows = [
        ("graph", f"{summary['name']}: {', '.join(counts)}"),
        *([("input", "; ".join(summary["notes"]))] if summary.get("notes") else []),
        ("operator", summary["operator"]),
        ("top", _end(summary["top"])),
        ("bottom", _end(summary["bottom"])),
        ("certificate", f"orthonormal to {certificate['orthogonality']:.1e}, {complete}"),
        ("solver", " + ".join(summary["solvers"])),
        *(("fallback", note) for note in provenance.get("fallbacks") or ()),
        *_origin(provenance),
        (
            "store",
            f"{summary['bytes'] / 1e6:,.1f} MB, format {summary['format_version']}, {provenance['created']}",
        ),
    ]
    return "\n".join([title, *(f"  {label:12} {text}" for label, text in rows)])


def _origin(provenance: dict[str, Any]) -> list[tuple[str, str]]:
    if computed := provenance.get("computed"):
        return [("cache", "computed by {user} on {host}, {created}".format_map(computed))]
    return []


def _end(end: dict[str, Any]) -> str:
    if not end["count"]:
        return "no pairs"
    following = "" if end["next_value"] is None else f" (next {end['next_value']:.8g})"
    return (
        f"{count(end['count'], 'pair')} from {end['first']:.8g} to {end['last']:.8g}{following}, "
        f"residuals ≤ {end['worst_residual']:.1e} (bound {end['bound']:.1e}), {end['dtype']}"
    )
