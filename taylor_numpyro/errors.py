"""The package's warning classes. Bad input raises ``ValueError`` or ``TypeError`` instead."""


class TaylorWarning(UserWarning):
    """Base class of every doubt that the package raises about a result."""


class ConvergenceWarning(TaylorWarning):
    """The draws may not represent the posterior."""


class PriorConflictWarning(TaylorWarning):
    """The data lie beyond a bound of the prior."""


class UnidentifiedWarning(TaylorWarning):
    """The data cannot tell some terms apart, so their prior decides them."""


class NoNoiseWarning(TaylorWarning):
    """Rows lie exactly on a polynomial, which makes the posterior of σ improper."""


class MultimodalWarning(TaylorWarning):
    """The data have several explanations, and the draws mix them."""


class ExtrapolationWarning(TaylorWarning):
    """A point lies outside the neighborhood where the model claims to hold."""


class BatchWarning(TaylorWarning):
    """Some fits of a batch are flagged: empty, thin, failed, or doubtful as one fit can be."""
