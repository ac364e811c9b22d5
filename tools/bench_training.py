"""The rate of training in the fused kernels over that in PyTorch, and the holdout loss that each reaches.

    python tools/bench_training.py [FILES] [--features Chess768 HalfKAv2_hm] [--batch-size 16384] [--hidden 128]

Every side trains the same network from the same weights on the same batches. Turns alternate, and each side's best
counts. The stream is included, and so is the copy of the model that a checkpoint needs after each turn; holdout losses
and the writing of files are not.
"""

import argparse
import contextlib
import time

import datapipe as dp
from datapipe.cluster.local import LocalEngine
from datapipe.training import Loss, Network, ParameterServer, Plan
from datapipe.training.distributed.parameter_server import ServerTrainer
from datapipe.training.plan import TrainingJob
from datapipe.training.start import fresh_start
from datapipe.training.stopping import StopRequest
from datapipe.training.trainer import SoloTrainer, Trainer

BASELINE = "PyTorch, one machine"


class InPyTorch(Network):
    """Only `Network` itself is given to the fused kernels."""


def trainers(stream: dp.Stream, hidden: int, plan: Plan) -> dict[str, Trainer]:
    assert stream.features is not None
    slow, fused = (
        TrainingJob(stream, kind(stream.features, hidden=hidden), Loss(), plan) for kind in (InPyTorch, Network)
    )
    start = fresh_start(fused, None).snapshot, None, StopRequest()
    return {
        BASELINE: SoloTrainer(slow, *start),
        "fused, one machine": SoloTrainer(fused, *start),
        "fused, one worker and one server": ServerTrainer(fused, *start, ParameterServer(), LocalEngine()),
    }


def measure(features: str, arguments: argparse.Namespace) -> None:
    stream = dp.Stream(arguments.files, batch_size=arguments.batch_size, features=features, holdout=0.05)
    steps = arguments.steps
    sides = trainers(stream, arguments.hidden, Plan(steps=steps * arguments.turns))
    rates: dict[str, list[float]] = {name: [] for name in sides}
    with contextlib.ExitStack() as cleanup:
        for trainer in sides.values():
            cleanup.callback(trainer.close)
        for turn in range(arguments.turns):
            for name, trainer in sides.items():
                began = time.perf_counter()
                trainer.advance(range(turn * steps, (turn + 1) * steps), lambda _: None)
                rates[name].append(steps * arguments.batch_size / (time.perf_counter() - began))
        for name, trainer in sides.items():
            rate, ratio = max(rates[name]), max(rates[name]) / max(rates[BASELINE])
            print(
                f"| {features} | {name} | {rate / 1e6:.2f} | {ratio:.1f} | {trainer.holdout_loss():.6f} |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", default=[dp.sample_path()])
    parser.add_argument("--features", nargs="+", default=["Chess768", "HalfKAv2_hm"])
    parser.add_argument("--batch-size", type=int, default=16384)
    parser.add_argument("--hidden", type=int, default=128)
    parser.add_argument("--steps", type=int, default=60, help="in each turn")
    parser.add_argument("--turns", type=int, default=4)
    arguments = parser.parse_args()
    print("| Features | Trained by | Million rows a second | Over PyTorch | Holdout loss |\n|---|---|---|---|---|")
    for features in arguments.features:
        measure(features, arguments)


if __name__ == "__main__":
    main()
