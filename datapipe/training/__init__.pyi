import datapipe.cluster.roles
import datapipe.network.exported

from .distributed.federation import Federation as Federation
from .distributed.parameter_server import ParameterServer as ParameterServer
from .model.export import Quantisation as Quantisation
from .model.export import export_network as export_network
from .model.network import Loss as Loss
from .model.network import Network as Network
from .model.transformer import FeatureTransformer as FeatureTransformer
from .plan import Plan as Plan
from .run import train as train

Topology = datapipe.cluster.roles.Topology
load_network = datapipe.network.exported.load_network

def require_extra() -> None: ...
