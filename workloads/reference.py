"""Float64 building blocks for the reference models, and the comparison of a framework with them.

Reference gradients come from the complex step: the imaginary part of f(x + ihv) / h is the derivative of f
along v, exact to rounding. So every block accepts complex input, and branches on the real part alone.
"""

from typing import Any, Callable, Dict, NamedTuple, Tuple

import numpy as np

from harness import require

Array = Any
Arrays = Dict[str, Array]

TOLERANCE = 1e-3
# Some true gradients are zero (a shift that the next BatchNorm removes), and have no scale of their own.
MIN_GRADIENT_RATIO = 1e-2
TIE_MARGIN = 1e-4
# Two values that are closer than this are duplicates, and either gives the same gradient.
DUPLICATE_MARGIN = 1e-12
COMPLEX_STEP = 1e-20
MAX_DRAWS = 2000


class Problem(NamedTuple):
    """Float32 parameters, inputs, and the model that maps parameters to outputs and a loss."""

    parameters: Arrays
    batch: Arrays
    forward: Callable[[Arrays], Tuple[Array, Array]]

    def get_float64_parameters(self) -> Arrays:
        return {name: value.astype(np.float64) for name, value in self.parameters.items()}


class TieError(Exception):
    """A branch is so close that float32 rounding could take it the other way."""


def require_no_tie(distances_to_branch: Array) -> None:
    distances = np.abs(distances_to_branch)
    if np.any((distances > DUPLICATE_MARGIN) & (distances < TIE_MARGIN)):
        raise TieError


def draw_without_ties(draw: Callable[[Any], Problem]) -> Problem:
    """Return the problem of the first seed that has no tie. RandomState's streams never change."""
    for seed in range(MAX_DRAWS):
        try:
            problem = draw(np.random.RandomState(seed))
            problem.forward(problem.get_float64_parameters())
        except TieError:
            continue
        return problem
    raise RuntimeError(f"each of {MAX_DRAWS} seeds produced a tie")


def normal(random: Any, *shape: int, mean: float = 0.0, deviation: float = 1.0) -> Array:
    return random.normal(mean, deviation, shape).astype(np.float32)


def draw_matrix(random: Any, input_size: int, output_size: int) -> Array:
    return normal(random, output_size, input_size, deviation=input_size**-0.5)


def draw_linear(random: Any, name: str, input_size: int, output_size: int) -> Arrays:
    return {
        f"{name}.weight": draw_matrix(random, input_size, output_size),
        f"{name}.bias": normal(random, output_size, deviation=0.1),
    }


def linear(parameters: Arrays, name: str, values: Array) -> Array:
    rows = values.reshape(-1, values.shape[-1]) @ parameters[f"{name}.weight"].T
    return rows.reshape(*values.shape[:-1], -1) + parameters.get(f"{name}.bias", 0)


def relu(values: Array) -> Array:
    require_no_tie(values.real)
    return values * (values.real > 0)


def sigmoid(values: Array) -> Array:
    return 1 / (1 + np.exp(-values))


def maximum(values: Array, axis: int) -> Array:
    largest = np.take_along_axis(values, np.expand_dims(values.real.argmax(axis), axis), axis)
    require_no_tie(largest.real - values.real)
    return largest.squeeze(axis)


def softmax(values: Array) -> Array:
    exponentials = np.exp(values - values.real.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -np.log(softmax(logits)[np.arange(len(labels)), labels]).mean()


def compare(problem: Problem, outputs: Array, loss: Array, gradients: Arrays) -> None:
    """Fail unless a framework's outputs, loss and gradient of every parameter match the reference."""
    parameters = problem.get_float64_parameters()
    expected_outputs, expected_loss = problem.forward(parameters)
    forward_error = max(check_values("outputs", outputs, expected_outputs), check_values("loss", loss, expected_loss))

    gradients = {name: gradients[name].astype(np.float64).ravel() for name in parameters}
    for name, gradient in gradients.items():
        require(np.isfinite(gradient).all(), f"NaN or infinity in the gradient of {name}")
    largest = max(np.linalg.norm(gradient) for gradient in gradients.values())
    require(largest > 0, "wrong gradient: it is zero for every parameter")
    gradient_error = max(
        _check_gradient(problem, name, gradient, MIN_GRADIENT_RATIO * largest) for name, gradient in gradients.items()
    )
    print(f"relative error: forward {forward_error:.1e}, gradients {gradient_error:.1e}", flush=True)


def check_values(description: str, actual: Array, expected: Array) -> float:
    """Fail unless `actual` matches `expected` within TOLERANCE, and return the relative error."""
    require(
        np.shape(actual) == np.shape(expected),
        f"wrong {description}: shape {np.shape(actual)} instead of {np.shape(expected)}",
    )
    require(np.isfinite(actual).all(), f"NaN or infinity in the {description}")
    return _check_error(description, np.abs(actual - expected).max() / np.abs(expected).max())


def _check_gradient(problem: Problem, name: str, gradient: Array, min_scale: float) -> float:
    """Check two directional derivatives: along `gradient` for its magnitude, and a random one for other errors."""
    scale = max(np.linalg.norm(gradient), min_scale)
    directions = [gradient / scale, np.random.RandomState(0).normal(size=gradient.size)]
    errors = []
    for direction in directions:
        parameters = problem.get_float64_parameters()
        parameters[name] = parameters[name] + 1j * COMPLEX_STEP * direction.reshape(parameters[name].shape)
        derivative = problem.forward(parameters)[1].imag / COMPLEX_STEP
        errors.append(abs(gradient @ direction - derivative) / scale)
    return _check_error(f"gradient of {name}", np.max(errors))


def _check_error(description: str, error: float) -> float:
    require(
        error <= TOLERANCE,
        f"wrong {description}: relative error {error:.1e} against the float64 reference, limit {TOLERANCE:.0e}",
    )
    return error
