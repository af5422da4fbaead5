"""The flags that a fit of a batch can carry, with what each means."""

FLAGS_MEAN = {
    "empty": "no estimate; widen the window",
    "failed": "no estimate; look for wild values",
    "unsupported": "no estimate, as the baseline lies in a gap or past the rows; measure there",
    "unfinished": "no estimate, as the batch was stopped first; run it again",
    "thin": "too few rows to leave the prior; widen the window",
    "out of scope": "the baseline lies far from the rows, so the coefficients extrapolate",
    "too coarse": "its rows take few values, and those beyond show it biased; raise the order",
    "not converged": "raise `draws`",
    "prior conflict": "it may be confidently wrong; widen the prior",
    "prior sensitive": (
        "wider bounds would move the value or a slope; widen them, as any_step=True does in "
        "windows narrower than `delta_x`"
    ),
    "unidentified": "some terms rest on the prior; lower the order or widen the window",
    "multimodal": "the draws mix several explanations",
    "no noise": "the uncertainties mean nothing",
}
FLAGS = tuple(FLAGS_MEAN)
NO_ESTIMATE = {
    "empty": "has no rows",
    "failed": "failed",
    "unsupported": "has no rows near it",
    "unfinished": "was not reached",
}
