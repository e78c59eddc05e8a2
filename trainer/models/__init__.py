"""The models that --model can name. To add one, write a `Model` in a file of its own and list it here."""

from storage.errors import InputError
from trainer.models import gcn, gprgnn, mlp, ppgnn
from trainer.models.base import Model

MODELS: dict[str, type[Model]] = {
    "ppgnn": ppgnn.PPGNN,
    "ppgnn-low": ppgnn.Low,
    "ppgnn-high": ppgnn.High,
    "ppgnn-gpr-low": ppgnn.GPRLow,
    "ppgnn-gpr-high": ppgnn.GPRHigh,
    "ppgnn-linear": ppgnn.LinearPPGNN,
    "lr": mlp.LogisticRegression,
    "mlp": mlp.Perceptron,
    "gcn": gcn.GCN,
    "gprgnn": gprgnn.GPRGNN,
    "lgc": gprgnn.LGC,
    "gcn-jk": gcn.JumpingGCN,
}


def model_name(name: str) -> str:
    """The name as `MODELS` has it, from one in any letter case."""
    if name.lower() not in MODELS:
        raise InputError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}.")
    return name.lower()


def model_type(name: str) -> type[Model]:
    return MODELS[model_name(name)]
