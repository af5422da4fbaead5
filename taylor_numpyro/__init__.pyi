# The public names. Each is imported when it is first used.

from . import datasets
from .checks.batch import baseline_table
from .checks.binned import binned_table
from .checks.check import check
from .checks.containment import containment_table
from .checks.histogram import histogram_table
from .checks.prediction import prediction_table
from .checks.relevance import relevance, relevance_table
from .checks.terms import term_table
from .errors import (
    BatchWarning,
    ConvergenceWarning,
    ExtrapolationWarning,
    MultimodalWarning,
    NoNoiseWarning,
    PriorConflictWarning,
    TaylorWarning,
    UnidentifiedWarning,
)
from .fitting.baselines import baseline_grid, fit_baselines
from .fitting.fit import fit
from .fitting.groups import fit_groups
from .fitting.members import select
from .fitting.pointwise import with_log_likelihood, with_predictive
from .fitting.predict import predict
from .fitting.prior import sample_prior
from .fitting.slopes import slopes
from .fitting.widths import choose_half_width
from .model.categorical import Categorical
from .model.covariate import Covariate
from .model.families import Normal, StudentT
from .model.prior import ContainmentPrior
from .model.regression import TaylorRegression
from .plots.baselines import plot_baselines
from .plots.panels import plot_binned, plot_histogram, plot_prediction
from .plots.sheets import plot_prior, plot_retrodictive
from .plots.terms import plot_terms
from .polynomial.design import design_matrix
from .polynomial.expansion import expand
from .polynomial.polynomial import Polynomial
from .polynomial.tensors import from_tensor, to_tensor
from .results.layout import posterior_polynomial
from .results.storage import load, save
from .results.summary import summary

__all__ = [
    "BatchWarning",
    "Categorical",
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
    "baseline_grid",
    "baseline_table",
    "binned_table",
    "check",
    "choose_half_width",
    "containment_table",
    "datasets",
    "design_matrix",
    "expand",
    "fit",
    "fit_baselines",
    "fit_groups",
    "from_tensor",
    "histogram_table",
    "load",
    "plot_baselines",
    "plot_binned",
    "plot_histogram",
    "plot_prediction",
    "plot_prior",
    "plot_retrodictive",
    "plot_terms",
    "posterior_polynomial",
    "predict",
    "prediction_table",
    "relevance",
    "relevance_table",
    "sample_prior",
    "save",
    "select",
    "slopes",
    "summary",
    "term_table",
    "to_tensor",
    "with_log_likelihood",
    "with_predictive",
]
