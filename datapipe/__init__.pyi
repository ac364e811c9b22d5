# The public names. `lazy_loader` reads this file, and so do type checkers.

from .board.positions import Positions as Positions
from .errors import DataError as DataError
from .errors import DataWarning as DataWarning
from .features.encode import encode as encode
from .features.king_buckets import KingBuckets as KingBuckets
from .features.own import FeatureSet as FeatureSet
from .files.read import read as read
from .files.source import Source as Source
from .files.write import write as write
from .jobs.bench.run import bench as bench
from .jobs.check.run import check as check
from .jobs.compare.run import compare as compare
from .jobs.convert.run import convert as convert
from .jobs.evaluate.run import evaluate as evaluate
from .jobs.play.run import play as play
from .jobs.relabel.run import relabel as relabel
from .jobs.stats.run import stats as stats
from .jobs.tune.run import tune as tune
from .rules.keys import Key as Key
from .rules.skip import Skip as Skip
from .sample import sample_path as sample_path
from .sampling.subsample import subsample as subsample
from .stream.batch import Batch as Batch
from .stream.batch import MoverBatch as MoverBatch
from .stream.iterator import Batches as Batches
from .stream.match import Match as Match
from .stream.recipe import Stream as Stream

__version__: str
