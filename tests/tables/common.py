import io

from tests.binary.models import POSITION_B, START
from tests.games import Entry, random_games

GAMES = random_games(12, seed=3, plies=60)
B, A = POSITION_B.fen, START.fen
SCORED_B = POSITION_B._replace(move="0000", result=None)
LOST_B = POSITION_B._replace(move="0000")


def parquet(columns, **options):
    import pyarrow.parquet  # The tests of CSV need no extra.

    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer, **options)
    return buffer.getvalue()


def columns_of(entries):
    return dict(zip(Entry._fields, map(list, zip(*entries, strict=True)), strict=True))
