# The public names. Each is imported when it is first used.

from . import datasets
from .errors import (
    ConvergenceWarning,
    ExtrapolationWarning,
    MultimodalWarning,
    NoNoiseWarning,
    PriorConflictWarning,
    TaylorWarning,
    UnidentifiedWarning,
)
from .fitting.fit import fit
from .fitting.pointwise import with_log_likelihood, with_predictive
from .fitting.predict import predict
from .fitting.slopes import slopes
from .model.covariate import Covariate
from .model.families import Normal, StudentT
from .model.prior import ContainmentPrior
from .model.regression import TaylorRegression
from .polynomial.design import design_matrix
from .polynomial.expansion import expand
from .polynomial.polynomial import Polynomial
from .polynomial.tensors import from_tensor, to_tensor
from .results.layout import posterior_polynomial
from .results.storage import load, save
from .results.summary import summary

__all__ = [
    "ContainmentPrior",
    "ConvergenceWarning",
    "Covariate",
    "ExtrapolationWarning",
    "MultimodalWarning",
    "NoNoiseWarning",
    "Normal",
    "Polynomial",
    "PriorConflictWarning",
    "StudentT",
    "TaylorRegression",
    "TaylorWarning",
    "UnidentifiedWarning",
    "datasets",
    "design_matrix",
    "expand",
    "fit",
    "from_tensor",
    "load",
    "posterior_polynomial",
    "predict",
    "save",
    "slopes",
    "summary",
    "to_tensor",
    "with_log_likelihood",
    "with_predictive",
]
