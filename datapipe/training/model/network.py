"""The network and its loss."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from datapipe.checks import number
from datapipe.features.sets import Features, feature_encoder
from datapipe.network.shape import (
    FACTORISER_ROWS,
    MAX_OUTPUT_WEIGHT,
    Shape,
    check_sizes,
    layers_of,
    output_bucket,
    shape_of,
)
from datapipe.training.model.optimiser import named_tensors
from datapipe.training.model.tensors import Tensors
from datapipe.training.model.transformer import FeatureTransformer


class _SquaredClip(torch.autograd.Function):
    """Squared clipped ReLU, with two large temporaries where autograd would make six."""

    @staticmethod
    def forward(context: Any, sums: Tensor) -> Tensor:
        context.save_for_backward(sums)
        return sums.clamp(0, 1).square_()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (sums,) = context.saved_tensors
        return sums.clamp(0, 1).frac_().mul_(gradient).mul_(2)  # frac turns 1 into 0: there is no slope at the top.


def squared_clip(sums: Tensor) -> Tensor:
    return _SquaredClip.apply(sums)


def _factorised_rows(features: Features) -> range:
    """The inputs of the first set that is made of buckets of 768."""
    encoder = feature_encoder(features)
    for part, shift in zip(encoder.parts, encoder.shifts, strict=True):
        if part.name != "Chess768" and part.inputs % FACTORISER_ROWS == 0:
            return range(shift, shift + part.inputs)
    raise ValueError(f"a factoriser needs king buckets, HalfKAv2_hm or other buckets of 768 inputs, not {encoder.name}")


class Network(nn.Module):
    """(features -> hidden) x 2 -> dense... -> 1, with squared clipped ReLU before each layer after the first.

    Each of the `buckets` ranges of piece counts has dense layers and an output of its own. The network gives the logit
    of the mover's win probability, which is the score divided by the loss's `scale`.
    """

    def __init__(
        self,
        features: Features = "Chess768",
        *,
        hidden: int = 128,
        buckets: int = 8,
        dense: Sequence[int] = (),
        factoriser: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_sizes(hidden, buckets, dense)
        factorised = _factorised_rows(features) if factoriser else range(0)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed % 2**64)
            self.transformer = FeatureTransformer(feature_encoder(features).inputs, hidden, factorised=factorised)
            layers = [nn.Linear(inputs, buckets * outputs) for _, inputs, outputs in layers_of(hidden, tuple(dense))]
        self.dense, self.output = nn.ModuleList(layers[:-1]), layers[-1]
        with torch.no_grad():  # Buckets that start alike ask the same of the transformer, and learn sooner.
            for layer in layers:
                layer.weight[:] = layer.weight[: layer.out_features // buckets].repeat(buckets, 1)
                layer.bias.fill_(0.0 if layer is self.output else 0.5)  # Within the clip, where there is a gradient.

    def bucket(self, piece_count: Tensor) -> Tensor:
        return output_bucket(piece_count, self.output.out_features)

    def activations(self, batch: Tensors) -> Tensor:
        return squared_clip(self.transformer(batch))

    def layer_sums(self, layer: Any, activations: Tensor, bucket: Tensor) -> Tensor:
        """The outputs of a dense layer or of the last one, each position's from its own bucket."""
        sums = nn.functional.linear(activations, layer.weight.clamp(-MAX_OUTPUT_WEIGHT, MAX_OUTPUT_WEIGHT), layer.bias)
        by_bucket = sums.unflatten(1, (self.output.out_features, -1))
        return by_bucket.take_along_dim(bucket[:, None, None], 1)[:, 0]

    def forward(self, batch: Tensors) -> Tensor:
        bucket, activations = self.bucket(batch.piece_count), self.activations(batch)
        for layer in self.dense:
            activations = squared_clip(self.layer_sums(layer, activations, bucket))
        return self.layer_sums(self.output, activations, bucket)[:, 0]


def built_in_shape(model: nn.Module) -> Shape | None:
    """None for any model but a `Network` as we build it: a subclass or a replaced part may compute something else."""
    ours = (Network, FeatureTransformer, nn.ModuleList, nn.Linear)
    if type(model) is Network and all(type(part) in ours for part in model.modules()):
        return shape_of(named_tensors(model))
    return None


@dataclass(frozen=True, kw_only=True)
class Loss:
    """Each position's squared error in win probability, against a blend of its score and its result.

    A position that lacks one of the two is judged by the other, and one that lacks both has no loss.
    """

    wdl: float | tuple[float, float] = 0.25
    """The result's share of the blend. A pair is the share at the first step and at the last, with a line between."""
    scale: float = 400.0
    """The score at which the logit is 1."""

    def __post_init__(self) -> None:
        if isinstance(self.wdl, list | tuple):
            if len(self.wdl) != 2:
                raise ValueError(f"wdl must be one share, or a first and a last; not {self.wdl!r}")
            object.__setattr__(self, "wdl", tuple(number("wdl", share, 0, 1) for share in self.wdl))
        else:
            object.__setattr__(self, "wdl", number("wdl", self.wdl, 0, 1))
        object.__setattr__(self, "scale", number("scale", self.scale, 1e-3))

    def wdl_at(self, share_done: float) -> float:
        if not isinstance(self.wdl, tuple):
            return self.wdl
        first, last = self.wdl
        return min((1 - share_done) * first + share_done * last, 1.0)

    def at(self, share_done: float) -> Self:
        """The loss once so much of the run is done. Called as it is, a loss with a schedule uses its last share."""
        return dataclasses.replace(self, wdl=self.wdl_at(share_done)) if isinstance(self.wdl, tuple) else self

    def __call__(self, output: Tensor, batch: Tensors) -> Tensor:
        by_score, by_result = torch.sigmoid(batch.score / self.scale), (batch.result + 1) / 2
        target = torch.lerp(by_score, by_result, self.wdl_at(1.0))
        target = torch.where(target.isnan(), torch.fmax(by_score, by_result), target)  # fmax passes over a NaN.
        return (torch.sigmoid(output) - target.nan_to_num()).square() * ~target.isnan()
