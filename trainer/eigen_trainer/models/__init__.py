"""The models that --model can name. To add one, write a `Model` in a file of its own and list it here."""

from contextlib import suppress

from eigen_storage.errors import InputError
from eigen_trainer.models import clenshaw, filter_first, ppgnn, ppgnn_labels, ppgnn_plus
from eigen_trainer.models.base import Model
from eigen_trainer.models.baselines import (
    adagnn,
    appnp,
    arma,
    bernnet,
    fagcn,
    gcn,
    gcnii,
    gfir,
    gprgnn,
    h2gcn,
    jacobi,
    linkx,
    mixhop,
    mlp,
    propagation,
    sgc,
    supergat,
)
from eigen_trainer.models.own import is_own, own_type

MODELS: dict[str, type[Model]] = {
    "ppgnn": ppgnn.PPGNN,
    "ppgnn-plus": ppgnn_plus.PPGNNPlus,
    "ppgnn-labels": ppgnn_labels.LabelVoter,
    "ppgnn-low": ppgnn.Low,
    "ppgnn-high": ppgnn.High,
    "ppgnn-gpr-low": ppgnn.GPRLow,
    "ppgnn-gpr-high": ppgnn.GPRHigh,
    "ppgnn-linear": ppgnn.LinearPPGNN,
    "ppgnn-filter-first": filter_first.FilterFirst,
    "clenshaw": clenshaw.ClenshawGCN,
    "clenshaw-no-act": clenshaw.NoActivations,
    "clenshaw-no-act-no-w": clenshaw.NoActivationsOrWeights,
    "horner": clenshaw.Horner,
    "lr": mlp.LogisticRegression,
    "mlp": mlp.Perceptron,
    "gcn": gcn.GCN,
    "sage": gcn.GraphSAGE,
    "sgc": sgc.SGC,
    "appnp": appnp.APPNP,
    "gprgnn": gprgnn.GPRGNN,
    "lgc": gprgnn.LGC,
    "bernnet": bernnet.BernNet,
    "gfir": gfir.GFIR,
    "gcnii": gcnii.GCNII,
    "arma": arma.ARMA,
    "fagcn": fagcn.FAGCN,
    "supergat": supergat.SuperGAT,
    "mixhop": mixhop.MixHop,
    "gcn-jk": gcn.JumpingGCN,
    "h2gcn": h2gcn.H2GCN,
    "adagnn": adagnn.AdaGNN,
    "jacobi": jacobi.JacobiConv,
    "linkx": linkx.LINKX,
    "label-propagation": propagation.LabelPropagation,
}


def model_name(name: str) -> str:
    """The name as `MODELS` has it, from one in any letter case. That of a user's class stays as it is."""
    if is_own(name):
        return name
    if name.lower() not in MODELS:
        raise InputError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}, or MODULE:CLASS.")
    return name.lower()


def is_same(trained: str, named: str) -> bool:
    """Whether a name in a file is that of the model that the user has named."""
    if not (is_own(trained) and is_own(named)):
        return trained == model_name(named)
    with suppress(InputError):
        return own_type(trained).module_type is own_type(named).module_type
    return False


def model_type(name: str) -> type[Model]:
    return own_type(name) if is_own(name) else MODELS[model_name(name)]
