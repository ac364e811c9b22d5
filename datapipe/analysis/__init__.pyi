from .cox.analysis import survival as survival
from .cox.model import SurvivalModel as SurvivalModel
from .kmeans.analysis import ClusterModel as ClusterModel
from .kmeans.analysis import clusters as clusters
from .labels.analysis import audit as audit
from .labels.model import AuditModel as AuditModel
from .model import Analysis as Analysis
