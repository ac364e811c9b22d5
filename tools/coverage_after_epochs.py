"""How much of the data a stream without copies has delivered after one epoch and after ten.

python tools/coverage_after_epochs.py [FILE]
"""

import numpy as np
from timing import binpack_parser

import datapipe as dp
from datapipe.board.positions import rows_of


def distinct(stream: dp.Stream, epochs: int) -> int:
    """Positions that differ in board, score, move or counters."""
    with stream.open(epochs=epochs) as batches:
        rows = np.concatenate([rows_of(batch.positions)[:, :5] for batch in batches])
    return len(np.unique(rows.view("V40")))


def main() -> None:
    file = binpack_parser(__doc__).parse_args().file
    for name, skip in (("no random rule", dp.Skip(result_mismatch=False, opening=False)), ("default", dp.Skip())):
        matched = dp.Stream(file, features=None, skip=skip, match=dp.Match(max_copies=1))
        possible = distinct(dp.Stream(file, features=None, skip=skip, match=None), 10)
        print(
            f"{name}: {distinct(matched, 1) / possible:.1%} after one, {distinct(matched, 10) / possible:.1%} after ten"
        )


if __name__ == "__main__":
    main()
