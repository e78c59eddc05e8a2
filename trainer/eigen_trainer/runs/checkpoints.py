"""A safetensors file per fit: its best weights and history, and while it runs, all it needs to go on."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
import xxhash
from torch import Tensor

from eigen_storage.errors import InputError
from eigen_storage.store import Store, open_store
from eigen_storage.system.files.outputs import replacing
from eigen_trainer.config import migration
from eigen_trainer.config.configuration import FORMAT_VERSION, check_version
from eigen_trainer.data.features import column_checksums, has_features, stored_features
from eigen_trainer.data.growth import Grown
from eigen_trainer.data.landmarks import Landmarks
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import with_stored_vectors
from eigen_trainer.fitting.fit import Epoch, Fit, FitSpec, Status
from eigen_trainer.models import model_type
from eigen_trainer.models.base import Model
from eigen_trainer.models.own import OwnModel, OwnSettings, is_own
from eigen_trainer.ops.stacking import by_node

FOLDER = "checkpoints"
SUFFIX = ".safetensors"
_KEY = "eigen-service-checkpoint"


def path_of(spec: FitSpec, run: Path) -> Path:
    return run / FOLDER / f"{spec.name}{SUFFIX}"


@dataclass(frozen=True)
class Origin:
    """What a fit was trained on."""

    store: str
    """A path or URL, or empty for a graph in memory."""
    graph: str
    fingerprint: str
    operator: str
    features: int
    classes: int
    class_names: list[str] | None
    vectors: str | None = None
    """A hash of the eigenvectors, if they stood in for features."""
    feature_names: Sequence[str] = ()
    columns: Sequence[int] = ()
    """The checksums of the node features' columns. Release 0.1.0 kept none."""
    random_bases: bool = False
    """False where release 0.1.0 took the eigenvectors as they are stored."""

    @classmethod
    def of(cls, store: Store) -> Origin:
        graph, operator, x = store.graph, store.spectrum.operator, stored_features(store)
        names = None if graph.class_names is None else graph.class_names.tolist()
        vectors = None if has_features(store) else xxhash.xxh3_128_hexdigest(np.ascontiguousarray(x).data)
        return cls(
            store.address,
            graph.name,
            store.fingerprint,
            operator,
            x.shape[1],
            graph.classes,
            names,
            vectors,
            graph.feature_names,
            () if vectors else column_checksums(x),
            random_bases=bool(vectors),
        )

    @property
    def saw_node_order(self) -> bool:
        """Whether the fit's input followed the order of the nodes, which makes its scores untrustworthy."""
        return bool(self.vectors) and not self.random_bases

    def as_trained(self, store: Store) -> Store:
        """The store, made to give the features that the weights suit."""
        return with_stored_vectors(store) if self.saw_node_order else store

    def open(self) -> Store:
        if not self.store:
            raise InputError("The model was trained on a graph in memory. Name a store of it with `store`.")
        return open_store(self.store)


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's description. Its tensors stay on disk until they are needed."""

    path: Path
    spec: FitSpec
    origin: Origin
    status: Status
    best_epoch: int
    val_score: float
    seconds: float
    """How long the run had trained when this was written."""

    @classmethod
    def write(cls, path: Path, fit: Fit, origin: Origin, seconds: float) -> None:
        tensors = {f"best/{name}": weight for name, weight in fit.best_weights.items()}
        tensors["history/epochs"] = torch.tensor(fit.history, dtype=torch.float64)
        landmarks = fit.problem.once(Landmarks.of, bool(by_node(fit.model)))
        tensors |= {f"landmarks/{name}": torch.from_numpy(each) for name, each in vars(landmarks).items()}
        if fit.status == "running":
            tensors |= {f"present/{name}": weight for name, weight in fit.weights.items()}
            tensors["stream/state"] = fit.stream.generator.get_state()
            tensors |= fit.carried
        about = {
            "format_version": FORMAT_VERSION,
            "spec": asdict(fit.spec) | {"settings": fit.settings.model_dump()},
            "origin": asdict(origin),
            "status": fit.status,
            "best_epoch": fit.best_epoch,
            "val_score": fit.best.val_score,
            "seconds": seconds,
        }
        on_host = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        with replacing(path) as partial:
            partial.write_bytes(safetensors.torch.save(on_host, {_KEY: json.dumps(about)}))

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        try:
            with safetensors.safe_open(path, "pt") as file:
                about = json.loads(file.metadata()[_KEY])
            check_version(version := about.pop("format_version"), path)
            spec = migration.forward(about.pop("spec"), version)
            name, values = spec["model"], spec.pop("settings")
            settings = OwnSettings(**values) if is_own(name) else model_type(name).settings_type.parse(values)
            return cls(path, FitSpec(settings=settings, **spec), Origin(**about.pop("origin")), **about)
        except (safetensors.SafetensorError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged, or is not a checkpoint from `trainer run`.") from error

    def best_model(self, problem: Problem) -> Model:
        model = self.spec.build(problem)
        weights = self._groups()["best"]
        if isinstance(problem, Grown):
            weights |= self._moved(weights, model, problem)
        self._load(model, weights)
        return model.eval()

    def landmarks(self) -> Landmarks | None:
        """Releases up to 0.2.0 kept none."""
        found = self._groups()["landmarks"]
        return Landmarks(**{name: each.numpy() for name, each in found.items()}) if found else None

    def restore(self, fit: Fit) -> None:
        """Put a new fit where this one was, so that it goes on as if it had never stopped."""
        groups = self._groups()
        fit.history = [Epoch(*row) for row in groups["history"]["epochs"].tolist()]
        fit.status, fit.best_epoch = self.status, self.best_epoch
        if self.status != "running":
            return
        self._load(fit.model, groups["present"])
        for name, weight in fit.best_weights.items():
            weight.copy_(groups["best"][name])
        fit.stream.generator.set_state(groups["stream"]["state"])
        for key, tensor in fit.carried.items():
            group, _, name = key.partition("/")
            if name in groups[group]:  # release 0.1.0 had no keys for dropout, and no state before a gradient
                tensor.copy_(groups[group][name])

    def _moved(self, weights: dict[str, Tensor], model: Model, problem: Grown) -> dict[str, Tensor]:
        """What it has learned of single nodes, in the rows that have their ids now."""
        if isinstance(model, OwnModel) and (name := model.row_for_each(problem.extent.nodes)):
            raise InputError(
                f"{self.path} was trained on another graph ({self.origin.graph}), and its {name} seems to "
                "have a row for each node of that. Train on this one."
            )
        if (fills := by_node(model)) and not problem.has_the_same_ids():
            raise InputError(
                f"{self.path} was trained on another graph ({self.origin.graph}), and knows its nodes by "
                f"their ids. Those of {problem.store.path} have other neighbours. Keep the ids, or train "
                "on this one."
            )
        moved, kept = {}, np.flatnonzero(problem.places >= 0)
        for name, fill in fills.items():
            moved[name] = weights[name].new_full((problem.graph.nodes, *weights[name].shape[1:]), fill)
            moved[name][problem.places[kept]] = weights[name][kept]
        return moved

    def _load(self, model: Model, weights: dict[str, Tensor]) -> None:
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            if is_own(self.spec.model):
                raise InputError(
                    f"The weights in {self.path} do not fit today's {self.spec.model}."
                ) from error
            raise InputError(f"{self.path} is damaged: its weights do not fit its settings.") from error

    def _groups(self) -> dict[str, dict[str, Tensor]]:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in safetensors.torch.load_file(self.path).items():
            group, _, name = key.partition("/")
            groups[group][name] = tensor.clone()  # the original maps a file that is about to be replaced
        return groups


def read_all(run: Path) -> list[Checkpoint]:
    return [Checkpoint.read(path) for path in sorted((run / FOLDER).glob(f"*{SUFFIX}"))]
