"""A user's plain `torch.nn.Module`, named MODULE:CLASS, as a `Model`.

Only `adopt` imports, and only for a name that the caller gave. A name in a file is merely looked up.
"""

import copy
import inspect
import logging
import marshal
import pkgutil
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import xxhash
from pydantic import ConfigDict
from torch import Tensor, nn

from eigen_storage.errors import InputError
from eigen_storage.records.spectrum import Spectrum
from eigen_storage.store import Store
from eigen_trainer.config.settings import BaselineSettings, Settings, refuse_unknown
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import leading_pairs
from eigen_trainer.models.base import COMMON_SPACE, Decider, Footprint, Model
from eigen_trainer.ops.layers import Features
from eigen_trainer.ops.sparse import Sparse

log = logging.getLogger(__name__)

GIVEN = ("in_channels", "out_channels", "spectrum")
INPUTS = ("x", "edge_index", "edge_weight")

_adopted: dict[str, type[OwnModel]] = {}


class OwnSettings(BaselineSettings):
    """The loop's settings, and as extras the constructor's. They are read and sent without its class."""

    model_config = ConfigDict(extra="allow")
    hidden: ClassVar[int] = 0  # type: ignore[misc]
    dropout: ClassVar[float] = 0.0  # type: ignore[misc]
    arguments: ClassVar[Mapping[str, Any]] = {}
    """A subclass has its constructor's here, with the defaults that JSON holds."""

    source: str | None = None
    """A hash of the class's file, so that a run of other code is never taken for this one."""

    @classmethod
    def names(cls) -> set[str]:
        return {*cls.model_fields, *cls.arguments}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> OwnSettings:
        refuse_unknown("setting", values, cls.names())
        own = {name: values.get(name, default) for name, default in cls.arguments.items()}
        for name, value in own.items():
            if not _is_plain(value):
                raise InputError(f"{name} must be a number, a text or a list of those, not {value!r}.")
            if isinstance(value, str) and isinstance(cls.arguments[name], bool):
                raise InputError(f"{name} must be true or false, not {value!r}.")
            if type(value) is int and isinstance(cls.arguments[name], float):
                own[name] = float(value)
        return OwnSettings(**{**values, **own})


@dataclass(eq=False)
class Anchor(Decider):
    """The loop holds views of a module's tensors. One that `forward` assigned anew goes back to its place."""

    model: OwnModel

    def __post_init__(self) -> None:
        self._places = self.model.module.state_dict()

    def run(self, own: Tensor) -> Tensor:
        present = self.model.module.state_dict(keep_vars=True)
        moved = {name: present[name] for name, x in self._places.items() if not x.is_set_to(present[name])}
        for name, values in [(name, x.detach().clone()) for name, x in moved.items()]:
            if values.shape != self._places[name].shape:
                raise _cannot_keep(self.model.module, name)
            moved[name].data = self._places[name].copy_(values)
        return own


class OwnModel(Model):
    settings: OwnSettings
    replayable, decider = False, Anchor
    module_type: ClassVar[type[nn.Module]]
    source: ClassVar[str]

    def __init__(self, problem: Problem, settings: OwnSettings) -> None:
        super().__init__(problem, settings)
        if settings.source not in (None, self.source):
            _warn_of_changes(self.module_type.__name__)
        self._inputs = _parameters(self.module_type.forward).keys() & INPUTS
        self.module = self._built()
        if any(map(nn.parameter.is_lazy, self.module.parameters())):
            self._shape()
        if not any(each.requires_grad for each in self.module.parameters()):
            raise InputError(f"{self.module_type.__name__} has no parameters to train.")
        for weight in self.module.parameters():  # the optimiser takes weights and gradients as flat arrays
            weight.data = weight.data.contiguous()
        for part in self.module.modules():
            if isinstance(part, nn.Embedding | nn.EmbeddingBag):
                part.sparse = False

    def _built(self) -> nn.Module:
        module = self.module_type(**self._arguments(self.problem, self.settings))
        for name, x in module.state_dict(keep_vars=True).items():
            if not isinstance(x, Tensor) or x.layout != torch.strided or x.dtype.is_complex:
                raise _cannot_keep(module, name)
        return module

    @torch.no_grad()
    def _shape(self) -> None:
        """Lazy weights get their shapes from a call. A twin takes it, as it may cache the host's tensors."""
        twin = self._built().eval()
        twin(**{name: x.cpu() for name, x in self._given(self.scaler.features()).items()})
        try:
            self.module.load_state_dict(twin.state_dict())
        except RuntimeError:  # the call has shaped more than its lazy weights
            self.module = twin

    @classmethod
    def completed(cls, store: Store, settings: Any) -> Settings:
        return super().completed(store, settings).model_copy(update={"source": cls.source})

    @classmethod
    def need_of_pairs(cls, store: Store) -> str | None:
        return "takes the spectrum" if cls.spectral else None

    @classmethod
    def footprint(cls, problem: Problem, settings: Any) -> Footprint:
        """Its own size is not known before it is built. This counts dense features and the edges."""
        cls._arguments(problem, settings)  # refuses them before anything is written
        return Footprint(0, 3 * problem.x.shape[0] * problem.x.shape[1] + 10 * problem.graph.edges)

    @classmethod
    def _arguments(cls, problem: Problem, settings: OwnSettings) -> dict[str, Any]:
        """None stands for the constructor's default where that is none that JSON holds."""
        wanted, given = _parameters(cls.module_type), (problem.x.shape[1], problem.classes, None)
        found = {name: x for name, x in zip(GIVEN, given, strict=True) if name in wanted}
        if cls.spectral:
            found["spectrum"] = problem.once(_spectrum, problem.resolved(settings.k))
        own = copy.deepcopy(settings.model_extra or {}).items()  # a constructor may change its lists
        found |= {name: x for name, x in own if x is not None or _is_plain(wanted.get(name))}
        if missing := _missing(wanted, found):
            taken = missing[0] in OwnSettings.model_fields
            remedy = "That name is the loop's, so rename it" if taken else "Give it as a setting"
            raise InputError(f"{cls.module_type.__name__} needs {missing[0]}. {remedy}.")
        return found

    def row_for_each(self, nodes: int) -> str | None:
        """A tensor that has so many rows or columns, unless the features or the classes account for that."""
        if nodes in (self.problem.x.shape[1], self.problem.classes):
            return None
        return next((name for name, x in self.module.state_dict().items() if nodes in x.shape), None)

    def _given(self, features: Features) -> dict[str, Tensor]:
        """Copies, since the fits share these, and a module may change its input in place."""
        x = self.problem.once(_dense, features) if isinstance(features, Sparse) else features
        shared = zip(INPUTS, (x, *self.problem.once(_edges)), strict=True)
        return {name: each.clone() for name, each in shared if name in self._inputs}

    def forward(self, features: Features) -> Tensor:
        z, shape = self.module(**self._given(features)), (self.problem.graph.nodes, self.problem.classes)
        if (found := getattr(z, "shape", type(z).__name__)) != shape:
            raise InputError(
                f"{self.module_type.__name__} must return logits of the shape {shape}, not {found}."
            )
        return z


def is_own(name: str) -> bool:
    return ":" in name


def adopt(model: str | type[nn.Module]) -> str:
    """Let `own_type` find a class, or the one that a name stands for. Returns its name."""
    if isinstance(model, str) and not is_own(model):
        return model
    kind: Any = _imported(model) if isinstance(model, str) else model
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(
            f"`model` must be a name or a subclass of torch.nn.Module, and {model!r} is neither."
        )
    if missing := _missing(dict(list(_parameters(kind.forward).items())[1:]), INPUTS):
        raise InputError(f"{kind.__name__}.forward needs {missing[0]}, and can be given {', '.join(INPUTS)}.")
    wanted, taken = _parameters(kind), {*GIVEN, *OwnSettings.model_fields}
    arguments = {name: x if _is_plain(x) else None for name, x in wanted.items() if name not in taken}
    searched = ["lr", "weight_decay", *["dropout"] * isinstance(arguments.get("dropout"), float)]
    members = {
        "module_type": kind,
        "source": _digest(kind),
        "settings_type": type(
            "OwnSettings", (OwnSettings,), {"arguments": arguments, "__module__": __name__}
        ),
        "space": {name: COMMON_SPACE[name] for name in searched},
        "spectral": "spectrum" in wanted,
    }
    name = model if isinstance(model, str) else f"{kind.__module__}:{kind.__qualname__}"
    _adopted[name] = type(kind.__name__, (OwnModel,), members)
    for module in (kind.__module__, "__main__"):  # what it went by if it was passed to `fit`
        _adopted.setdefault(f"{module}:{kind.__qualname__}", _adopted[name])
    return name


def own_type(name: str) -> type[OwnModel]:
    if name not in _adopted:
        raise InputError(
            f"{name} is a model of your own, and no file makes us import one. Name it with `model`."
        )
    return _adopted[name]


def _imported(name: str) -> object:
    try:
        with warnings.catch_warnings(action="ignore"):  # PyG's, for one
            return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {name}: {error}. Give a model of your own as MODULE:CLASS."
        ) from error


def _parameters(function: Callable) -> dict[str, Any]:
    """Those that a keyword can give, with their defaults."""
    found = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def _missing(wanted: Mapping[str, Any], given: Collection[str]) -> list[str]:
    return [
        name for name, default in wanted.items() if default is inspect.Parameter.empty and name not in given
    ]


def _is_plain(value: object) -> bool:
    return (
        all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, int | float | str | None)
    )


def _digest(kind: type) -> str:
    """A notebook's class has no file, so there it is that of its methods."""
    if (path := Path(getattr(inspect.getmodule(kind), "__file__", None) or "")).is_file():
        return xxhash.xxh32_hexdigest(path.read_bytes())
    methods = (each.__code__ for each in vars(kind).values() if inspect.isfunction(each))
    return xxhash.xxh32_hexdigest(marshal.dumps([code.replace(co_filename="") for code in methods], 2))


def _cannot_keep(module: nn.Module, name: str) -> InputError:
    return InputError(
        f"{type(module).__name__}.{name} must be a dense, real tensor of one shape, to go into a checkpoint. "
        "If it is not learned, register it as a buffer with persistent=False."
    )


@cache
def _warn_of_changes(name: str) -> None:
    log.warning(f"The file of {name} has changed since it was trained. Today's code is used.")


def _spectrum(problem: Problem, k: int) -> Spectrum:
    return leading_pairs(problem.store, k)


def _dense(problem: Problem, x: Sparse) -> Tensor:
    return x.tensor.to_dense()


def _edges(problem: Problem) -> tuple[Tensor, Tensor]:
    """Each in both directions, and their weights."""
    a, place = problem.graph.adjacency.tocoo(), problem.placement
    ends = torch.as_tensor(np.stack(a.coords), dtype=torch.int64, device=place.device)
    return ends, torch.as_tensor(a.data, dtype=place.dtype, device=place.device)
