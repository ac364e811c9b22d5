"""One of two ranks: gloo_rank.py FOLDER NAME RANK [EARLIER_NAME]. A first run stops after 5 of its 12 steps."""

import itertools
import sys
from pathlib import Path

import torch
import torch.distributed

import datapipe as dp
from datapipe.torch import Dataset

folder, name, rank, earlier = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4:]
dataset = Dataset(dp.Stream(dp.sample_path(), batch_size=512, seed=5), steps=12)  # Before there is a group.
torch.distributed.init_process_group("gloo", init_method=(folder / name).as_uri(), rank=rank, world_size=2)
model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(model.weight)
if earlier:
    saved = torch.load(folder / f"{earlier[0]}-{rank}.pt")
    dataset.load_state_dict(saved["data"])
    model.load_state_dict(saved["model"])

scores = []
loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2 if earlier else 0)
for batch in itertools.islice(loader, None if earlier else 5):
    model.zero_grad()
    (model((batch.score[:, None] / 400).tanh())[:, 0] - batch.result).square().mean().backward()
    torch.distributed.all_reduce(model.weight.grad)  # A rank with a step more than the other would hang here.
    model.weight.data -= 0.1 * model.weight.grad
    scores.append(batch.score.clone())
data = dataset.state_dict(taken=len(scores))
torch.save({"data": data, "model": model.state_dict(), "scores": scores}, folder / f"{name}-{rank}.pt")
torch.distributed.destroy_process_group()
