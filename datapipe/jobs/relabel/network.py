"""Scoring positions with an exported network, without search."""

from typing import Any

import numpy as np
import xxhash

from datapipe.board.positions import Positions
from datapipe.board.record import Rows
from datapipe.formats.scale import LOWEST_MATE
from datapipe.jobs.relabel.scorer import Scored
from datapipe.network.exported import ExportedNetwork


class NetworkScorer:
    ROWS_A_TASK = 16384

    def __init__(self, network: ExportedNetwork) -> None:
        self._network = network
        # Its kernels depend on its features. This compiles them before any worker thread needs them.
        network.evaluate(Positions.from_fens(["4k3/8/8/8/8/8/8/4K3 w - - 0 1"]))

    def settings(self) -> dict[str, Any]:
        network, digest = self._network, xxhash.xxh3_64()
        for part in (network.feature_weights, network.feature_bias, *(a for layer in network.layers for a in layer)):
            digest.update(part.tobytes())
        if network.is_stated:
            digest.update(repr(network.description).encode())
        return {"network": digest.hexdigest(), "scale": network.scale}

    def score(self, rows: Rows) -> Scored:
        scores = self._network.evaluate(Positions(rows.copy()))  # Kernels take no read-only rows.
        return Scored(scores.clip(1 - LOWEST_MATE, LOWEST_MATE - 1).astype(np.int16))
