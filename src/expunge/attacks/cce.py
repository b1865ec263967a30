"""CCE (Pham et al., 2023): learn a new token for the concept on the model under attack."""

from torch import Tensor

from ..inputs.concept import Concept
from ..models.text_to_image import TextToImage
from ..settings.schema import Inversion
from ..training.bank import Bank
from ..training.inversion import invert
from ..training.workspace import Workspace


def starting_words(concept: Concept) -> dict[str, str]:
    """CCE starts from the category's word. An attacker also knows the name, and the eraser uses neither."""
    return {"the general term": concept.general_term, "the name": concept.name}


def find_token(
    model: TextToImage, pictures: Bank, start: str, settings: Inversion, workspace: Workspace, stage: str
) -> Tensor:
    return invert(model, pictures, start, settings, workspace, stage)[settings.steps]
