# The public names. Each is imported when it is first used.

from . import datasets
from .batch.baselines import baseline_grid, fit_baselines
from .batch.groups import fit_groups
from .batch.members import select
from .batch.widths import choose_half_width
from .checks.batch_tables import baseline_table
from .checks.binned import binned_table
from .checks.calibration import calibration_table
from .checks.check import check
from .checks.containment import containment_table
from .checks.histogram import histogram_table
from .checks.prediction import prediction_table
from .checks.relevance import relevance, relevance_table
from .checks.terms import term_table
from .designs.classical import box_behnken_design, composite_design, factorial_design
from .designs.next_runs import next_runs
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
from .families.continuous import LogNormal, Normal, StudentT
from .families.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from .fitting.embedding import numpyro_model, sample_polynomial
from .fitting.fit import fit
from .fitting.sample_prior import sample_prior
from .model.categorical import Categorical
from .model.covariate import Covariate
from .model.hierarchy import Hierarchy
from .model.prior import ContainmentPrior
from .model.regression import TaylorRegression
from .model.scatter import Scatter
from .plots.baselines import plot_baselines
from .plots.panels import plot_binned, plot_calibration, plot_histogram, plot_prediction
from .plots.sheets import plot_prior, plot_retrodictive
from .plots.surfaces import plot_profiles, plot_search, plot_surface
from .plots.terms import plot_terms
from .polynomial.design import design_matrix
from .polynomial.expansion import expand
from .polynomial.polynomial import Polynomial
from .polynomial.tensors import from_tensor, to_tensor
from .prediction.comparison import compare
from .prediction.pointwise import with_log_likelihood, with_predictive
from .prediction.predict import predict
from .prediction.slopes import slopes
from .results.layout import posterior_polynomial
from .results.storage import load, save
from .results.summary import summary
from .search.drivers import maximize, minimize
from .search.optimizer import Optimizer
from .surface.best import best_setting
from .surface.contours import surface_table
from .surface.paths import ascent_path
from .surface.questions import contrast, inverse_predict
from .surface.stationary import canonical_analysis, stationary_point

__all__ = [
    "BatchWarning",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "ContainmentPrior",
    "ConvergenceWarning",
    "Covariate",
    "ExtrapolationWarning",
    "Hierarchy",
    "LogNormal",
    "MultimodalWarning",
    "NegativeBinomial",
    "NoNoiseWarning",
    "Normal",
    "Optimizer",
    "Poisson",
    "Polynomial",
    "PriorConflictWarning",
    "Scatter",
    "StudentT",
    "TaylorRegression",
    "TaylorWarning",
    "UnidentifiedWarning",
    "ascent_path",
    "baseline_grid",
    "baseline_table",
    "best_setting",
    "binned_table",
    "box_behnken_design",
    "calibration_table",
    "canonical_analysis",
    "check",
    "choose_half_width",
    "compare",
    "composite_design",
    "containment_table",
    "contrast",
    "datasets",
    "design_matrix",
    "expand",
    "factorial_design",
    "fit",
    "fit_baselines",
    "fit_groups",
    "from_tensor",
    "histogram_table",
    "inverse_predict",
    "load",
    "maximize",
    "minimize",
    "next_runs",
    "numpyro_model",
    "plot_baselines",
    "plot_binned",
    "plot_calibration",
    "plot_histogram",
    "plot_prediction",
    "plot_prior",
    "plot_profiles",
    "plot_retrodictive",
    "plot_search",
    "plot_surface",
    "plot_terms",
    "posterior_polynomial",
    "predict",
    "prediction_table",
    "relevance",
    "relevance_table",
    "sample_polynomial",
    "sample_prior",
    "save",
    "select",
    "slopes",
    "stationary_point",
    "summary",
    "surface_table",
    "term_table",
    "to_tensor",
    "with_log_likelihood",
    "with_predictive",
]
