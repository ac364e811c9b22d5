import time
import weakref

import datapipe as dp
from datapipe.stream import batching, buffers
from datapipe.stream.settling import Settler
from datapipe.stream.window import Window


def test_a_slow_caller_has_two_windows_in_memory_at_most(parts, small_windows, monkeypatch):
    alive, others, settle = weakref.WeakSet(), [], Settler.settle

    def counted_window(*arguments):
        alive.add(window := Window(*arguments))
        return window

    def watched_settle(*arguments):
        others.append(len(alive))
        return settle(*arguments)

    monkeypatch.setattr(batching, "_TASK_BYTES", 1 << 18)
    monkeypatch.setattr(buffers, "Window", counted_window)
    monkeypatch.setattr(Settler, "settle", watched_settle)
    with dp.Stream(parts, batch_size=1024).open(threads=2, epochs=1) as batches:
        for _ in batches:
            time.sleep(0.005)
    assert len(others) > 4 and max(others) == 1


def test_picks_never_take_the_memory_of_pieces(tmp_path, monkeypatch):
    """Nearly all of the sample's survivors are picked, so a buffer's picks are as large as the room for a piece."""
    pieces, picks, settle = set(), set(), Settler.settle

    def watched_settle(settler, members, warnings):
        shares = settle(settler, members, warnings)
        pieces.update(member.survivors.rows.base.base.obj for member in members if len(member.survivors.rows))
        picks.update(share.rows.base.base.obj for share in shares)
        return shares

    monkeypatch.setattr(Settler, "settle", watched_settle)
    (path := tmp_path / "long.binpack").write_bytes(dp.sample_path().read_bytes() * 24)
    with dp.Stream(path, features=None).open(threads=2, epochs=1) as batches:
        assert sum(len(batch.score) for batch in batches) > 4_000_000
    assert pieces and picks and pieces.isdisjoint(picks)
