"""The check and the training of a torch model whose parameter names match those of its reference."""

import contextlib
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

import torch

import harness
import reference

Tensors = Dict[str, torch.Tensor]
LEARNING_RATE = 0.01


def to_tensors(batch: reference.Arrays, device: str) -> Tensors:
    return {name: torch.from_numpy(array).to(device) for name, array in batch.items()}


def require_device(tensor: torch.Tensor, device: str) -> None:
    harness.require(tensor.device.type == device, f"torch computed on {tensor.device.type} instead of {device}")


def check_and_train(
    model: torch.nn.Module,
    problem: reference.Problem,
    device: str,
    checked_batch: Any,
    training_batches: Iterator[Any],
    check_kernels: Optional[Callable[[torch.Tensor], None]] = None,
) -> harness.Outcome:
    """Compare `model` with the reference of `problem`, then train it.

    `model(batch)` returns outputs and a loss. `check_kernels(loss)` may reject how they were computed.
    """
    torch.manual_seed(0)
    for name, parameter in _get_checked_parameters(model, problem).items():
        parameter.data.copy_(torch.from_numpy(problem.parameters[name]).view_as(parameter))
    model.to(device)

    with without_tf32(), _without_dropout(model):
        outputs, loss = model(checked_batch)
        loss.backward()
    gradients = {name: parameter.grad for name, parameter in _get_checked_parameters(model, problem).items()}
    for tensor in [outputs, loss, *gradients.values()]:
        require_device(tensor, device)
    if check_kernels:
        check_kernels(loss)
    reference.compare(problem, to_array(outputs), loss.item(), {name: to_array(gradients[name]) for name in gradients})

    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)

    def step() -> float:
        optimizer.zero_grad()
        _, loss = model(next(training_batches))
        loss.backward()
        optimizer.step()
        return loss.item()

    losses = harness.train_until_loss_falls(step)
    if device == "cpu":
        return harness.Outcome(losses)
    evidence = f"the checked outputs and gradients were CUDA tensors on {torch.cuda.get_device_name(0)}"
    return harness.Outcome(losses, evidence, torch.cuda.max_memory_allocated())


def _get_checked_parameters(model: torch.nn.Module, problem: reference.Problem) -> Dict[str, Any]:
    parameters = dict(model.named_parameters())
    return {name: parameters[name] for name in problem.parameters}


def to_array(tensor: torch.Tensor) -> reference.Array:
    return tensor.detach().cpu().numpy()


@contextlib.contextmanager
def _without_dropout(model: torch.nn.Module) -> Iterator[None]:
    """Disable only dropout. Under `model.eval()` cuDNN's LSTM has no backward pass, and BatchNorm changes kernels."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.eval()
    yield
    model.train()


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Disable TF32 through both `allow_tf32` (torch 1.7) and `fp32_precision` (2.9), which must agree."""
    cuda: Any = torch.backends.cuda
    cudnn: Any = torch.backends.cudnn
    settings: List[Tuple[Any, str, Any]] = []
    if hasattr(cudnn, "allow_tf32"):
        settings += [(owner, "allow_tf32", False) for owner in (cuda.matmul, cudnn)]
    if hasattr(cudnn, "conv"):
        settings += [(owner, "fp32_precision", "ieee") for owner in (cuda.matmul, cudnn.conv, cudnn.rnn)]
    defaults = [(owner, name, getattr(owner, name)) for owner, name, _ in settings]
    for setting in settings:
        setattr(*setting)
    yield
    for default in defaults:
        setattr(*default)
