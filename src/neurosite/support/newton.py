"""Newton's method for small convex problems.

SciPy's minimisers solve one problem per call, and importing them would slow the default run. Here
the caller computes the step, so it can solve hundreds of permutations in one array operation.
"""

from collections.abc import Callable

from neurosite.support.arrays import Floats

MAX_NEWTON_STEPS = 50
LOSS_TOLERANCE = 1e-9


def solve_newton(
    compute_step: Callable[[Floats], tuple[Floats, float]],
    parameters: Floats,
    tolerance: float,
    *,
    compute_loss: Callable[[Floats], float] | None = None,
    max_steps: int = MAX_NEWTON_STEPS,
) -> Floats:
    """Iterate from the initial `parameters`, and return the last iterate.

    Parameters
    ----------
    compute_step : callable
        Maps the parameters to the Newton step and a measure of the remaining error.
    parameters : array
    tolerance : float
        The iteration stops after the first step whose error is below it.
    compute_loss : callable, optional
        If provided, each step is halved until it does not increase the loss.
    max_steps : int

    Returns
    -------
    array
    """
    for _ in range(max_steps):
        step, error = compute_step(parameters)
        if compute_loss is not None:
            max_loss = compute_loss(parameters) + LOSS_TOLERANCE
            while compute_loss(parameters + step) > max_loss:
                step = step / 2
        parameters = parameters + step
        if error < tolerance:
            break
    return parameters
