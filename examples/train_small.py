"""Train a small network on the bundled sample. Needs the `torch` extra."""

import torch
from torch import nn

import datapipe as dp
from datapipe.torch import Dataset, TensorBatch

INPUTS, HIDDEN, SCALE = 768, 32, 400


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inputs = nn.EmbeddingBag(INPUTS + 1, HIDDEN, mode="sum", padding_idx=0)
        self.output = nn.Linear(2 * HIDDEN, 1)
        nn.init.normal_(self.inputs.weight, std=0.05)

    def forward(self, batch: TensorBatch) -> torch.Tensor:
        """The mover's expected share of the point."""
        white, black = self.inputs(batch.white + 1), self.inputs(batch.black + 1)  # Padding, -1, becomes row 0.
        both = torch.where(batch.white_to_move[:, None], torch.cat([white, black], 1), torch.cat([black, white], 1))
        return self.output(both.clamp(0, 1)).squeeze(1).sigmoid()


torch.manual_seed(0)
network = Network()
optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
dataset = Dataset(dp.Stream(dp.sample_path(), batch_size=1024, features="Chess768"), steps=50)

for epoch in range(1, 6):  # Each goes on where the one before it stopped.
    total = 0.0
    for batch in dataset:
        target = 0.8 * (batch.score / SCALE).sigmoid() + 0.2 * (batch.result + 1) / 2
        loss = nn.functional.mse_loss(network(batch), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"epoch {epoch}: loss {total / len(dataset):.4f}")
