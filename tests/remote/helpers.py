import itertools
import subprocess
import sys

import datapipe as dp

OPTIONS = {"features": None, "match": None, "skip": None, "batch_size": 4096}


def scores(path, **options):
    return b"".join(block.score.tobytes() for block in dp.read(path, threads=2, **options))


def taken(batches, count):
    return [batch.score.tobytes() for batch in itertools.islice(batches, count)]


def first_batches(path):
    with dp.Stream(path, **OPTIONS).open(threads=2) as batches:
        return taken(batches, 3), batches.state()


def converted_by_a_new_process(url, output):
    """The clients read the trusted authorities once, when they are imported."""
    subprocess.run([sys.executable, "-m", "datapipe", "convert", url, output], check=True)
    return output.read_bytes()
