"""What training and inspecting report. Nothing here needs PyTorch."""

from typing_extensions import NotRequired, TypedDict

from dico_edge.scoring.metrics import RetrievalMetrics


class EpochFigures(RetrievalMetrics):
    """On the validation split. Epoch 0 is the model as it began."""

    epoch: int
    slot_cosine: NotRequired[float]


class BestEpoch(TypedDict):
    epoch: int
    score_weights: list[float]
    strength: dict[str, list[float]]
    validation: RetrievalMetrics


class TrainingResult(TypedDict):
    checkpoint: str
    best: BestEpoch
    history: list[EpochFigures]
    rank: int  # Of this process, under torchrun.


class Inspection(TypedDict):
    pictures: list[str]
    slot_cosine: float
    collapsed: bool
    prototypes_used: float
