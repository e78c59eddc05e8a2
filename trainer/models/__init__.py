"""The models that --model can name. To add one, write a `Model` in a file of its own and list it here."""

from trainer.models.base import Model
from trainer.models.ppgnn import PPGNN
from trainer.settings import refuse_unknown

MODELS: dict[str, type[Model]] = {
    "ppgnn": PPGNN,
}


def model_type(name: str) -> type[Model]:
    refuse_unknown("model", [name], MODELS)
    return MODELS[name]
