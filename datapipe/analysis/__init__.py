"""Understand a dataset before training on it. Each analysis gives a report, and a model that the stream can use."""

from datapipe.analysis.cox.analysis import survival
from datapipe.analysis.cox.model import SurvivalModel
from datapipe.analysis.kmeans.analysis import ClusterModel, clusters
from datapipe.analysis.labels.analysis import audit
from datapipe.analysis.labels.model import AuditModel
from datapipe.analysis.model import Analysis

__all__ = ["Analysis", "AuditModel", "ClusterModel", "SurvivalModel", "audit", "clusters", "survival"]
