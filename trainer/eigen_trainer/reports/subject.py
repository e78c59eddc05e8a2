"""What a report is about, read from the folder of a run, a sweep or a comparison."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eigen_storage.errors import InputError
from eigen_storage.store import Store
from eigen_trainer.config.configuration import check_version, read_table
from eigen_trainer.data.checks import data_fingerprint
from eigen_trainer.data.stores import with_splits
from eigen_trainer.models import model_type
from eigen_trainer.models.own import is_own
from eigen_trainer.models.ppgnn_plus import PPGNNPlus
from eigen_trainer.runs import folders
from eigen_trainer.runs.checkpoints import Origin
from eigen_trainer.runs.predict import choose_checkpoint
from eigen_trainer.runs.trained import Trained

TRIAL_COLUMNS = ["study", "trial", "state", "val_score", "epochs_run", "failure"]
"""Those of trials.csv that are not settings."""


@dataclass(frozen=True, eq=False)
class ReportedModel:
    """One model."""

    trained: Trained
    settings: str
    """Where they come from, in words."""
    trials: pd.DataFrame | None

    @property
    def name(self) -> str:
        return self.trained.result.model

    @property
    def votes(self) -> bool:
        return not is_own(self.name) and issubclass(model_type(self.name), PPGNNPlus)


@dataclass(frozen=True, eq=False)
class Subject:
    folder: Path
    kind: str
    data: str
    """The fingerprint of what was trained on."""
    entries: list[ReportedModel]
    """The best on validation first."""
    failures: dict[str, str]
    """By model."""

    @classmethod
    def read(cls, folder: Path) -> Subject:
        manifest = read_table(folder / folders.MANIFEST) if (folder / folders.MANIFEST).is_file() else {}
        if (kind := manifest.get("kind")) not in ("run", "sweep", "comparison"):
            raise InputError(f"There is no run, sweep or comparison at {folder}.")
        check_version(manifest.get("format_version"), folder)
        if not (folder / folders.RESULT).is_file():
            raise InputError(f"The {kind} in {folder} has not finished. Repeat its command to resume it.")
        result = read_table(folder / folders.RESULT)
        try:
            rows = result["models"] if kind == "comparison" else [result]
            failures = {row["model"]: row["failure"] for row in rows if row.get("failure")}
            entries = [
                _entry(folder, Path(row["run"] if kind != "run" else ""), row.get("settings", ""))
                for row in rows
                if not row.get("failure")
            ]
            return cls(folder, kind, manifest["data"], entries, failures)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The {kind} in {folder} is damaged. Delete its {folders.RESULT}, and repeat its command."
            ) from error

    def store(self, given: Store | None) -> Store:
        """The given store or the one trained on, with the splits that were used."""
        best = self.entries[0].trained
        origin = self._origin()
        store = with_splits(origin.as_trained(given or origin.open()), best.config.split_protocol)
        if data_fingerprint(store) != self.data:
            raise InputError(
                f"{store.path} holds other data than this {self.kind} did. Name its store with `store`."
            )
        return store

    @property
    def saw_node_order(self) -> bool:
        """Whether release 0.1.0 trained this without node features. Only its checkpoints tell."""
        try:
            return self._origin().saw_node_order
        except InputError:
            return False

    def _origin(self) -> Origin:
        run = self.entries[0].trained.result.out
        assert run is not None
        return choose_checkpoint(run).origin


def _entry(folder: Path, run: Path, settings: str) -> ReportedModel:
    """`run` is within `folder`. A sweep keeps its trials beside its best run."""
    swept = run.name.startswith("best-")
    trials = pd.read_csv(folder / run.parent / "trials.csv") if swept else None
    return ReportedModel(Trained.read(folder / run), settings, trials)
