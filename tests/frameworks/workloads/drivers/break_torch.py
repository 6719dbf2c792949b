"""Faults in torch, DGL and PyG."""

import importlib
import os
import sys

import torch
from driver import ERROR, create_library_faults, run_with_fault, wrap

CENTRAL_OPS = {
    "gcn_spmm_dgl.py": ("dgl.ops", "u_mul_e_sum"),
    "gcn_pyg.py": ("torch_geometric.nn.aggr.base", "scatter"),
    "edge_loader_dgl.py": ("dgl.ops", "copy_u_sum"),
    "rscnn_torch.py": ("torch.nn.functional", "conv2d"),
    "bidaf_torch.py": ("torch._VF", "lstm"),
}


def change_central_op(change):
    module, name = CENTRAL_OPS[os.path.basename(sys.argv[0])]
    wrap(
        importlib.import_module(module),
        name,
        lambda result: (change(result[0]), *result[1:]) if isinstance(result, tuple) else change(result),
    )


def leak_between_rows(values):
    """Mix the rows of `values`. BatchNorm would cancel a constant factor."""
    return values + ERROR * values.detach().flip(0)


def change_gradient(change):
    def hook(values):
        if values.requires_grad:
            values.register_hook(change)
        return values

    change_central_op(hook)


def round_like_another_gpu():
    """Add large noise if TF32 is allowed, and otherwise some tens of float32 rounding errors."""

    def add_noise(values):
        tf32 = torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32
        print("rounded to", "TF32" if tf32 else "float32")
        return values * (1 + (ERROR if tf32 else 2e-6) * torch.randn_like(values))

    change_central_op(add_noise)


def stay_on_cpu():
    move = torch.Tensor.to
    torch.Tensor.to = lambda self, to, **options: self if "cuda" in str(to) else move(self, to, **options)
    torch.nn.Module.to = lambda self, to: self
    importlib.import_module("dgl").DGLGraph.to = lambda self, to: self


def fake_gpu(fuses=False):
    """Make CPU tensors report that they are on a GPU without cuDNN."""
    stay_on_cpu()
    torch.Tensor.is_cuda = True
    torch.Tensor.device = torch.device("cuda")
    torch.backends.cudnn.enabled = False
    torch.cuda.get_device_name = lambda index: "Fake GPU"
    torch.cuda.max_memory_allocated = lambda: 4096
    torch._C._jit_override_can_fuse_on_cpu(fuses)
    torch._C._jit_set_te_must_use_llvm_cpu(False)


def replace_update(update):
    torch.optim.Adam.step = lambda self: update(self.param_groups[0]["params"][0].data)


def skip_updates():
    replace_update(lambda parameter: None)
    # A correct run needs fewer steps.
    importlib.import_module("harness").MAX_STEPS = 30


def override_loader_options(**overrides):
    dataloading = importlib.import_module("dgl").dataloading
    loader = dataloading.EdgeDataLoader
    dataloading.EdgeDataLoader = lambda *arguments, **options: loader(*arguments, **{**options, **overrides})


def override_fan_out(fan_out):
    dataloading = importlib.import_module("dgl").dataloading
    sampler = dataloading.MultiLayerNeighborSampler
    dataloading.MultiLayerNeighborSampler = lambda fan_outs: sampler([fan_out] * len(fan_outs))


run_with_fault(
    {
        **create_library_faults(
            cublas=(torch, "mm"),
            cudnn=(torch.nn.functional, "conv2d"),
            cufft=(torch.fft, "rfft"),
            cusparse=(torch, "sparse_coo_tensor"),
            cusolver=(torch.linalg, "cholesky"),
            nvrtc=(torch, "sin"),
        ),
        "fake-gpu": fake_gpu,
        "fake-gpu-that-fuses": lambda: fake_gpu(fuses=True),
        "wrong-forward": lambda: change_central_op(leak_between_rows),
        "wrong-gradient": lambda: change_gradient(lambda gradient: gradient * (1 + ERROR)),
        "nan": lambda: change_central_op(lambda values: values * float("nan")),
        "nan-gradient": lambda: change_gradient(lambda gradient: gradient * float("nan")),
        "nan-update": lambda: replace_update(lambda parameter: parameter.fill_(float("nan"))),
        "no-update": skip_updates,
        "cpu-fall-back": stay_on_cpu,
        "rounding": round_like_another_gpu,
        "no-exclusion": lambda: override_loader_options(exclude=None),
        "other-seeds": lambda: override_loader_options(shuffle=True),
        "small-fan-out": lambda: override_fan_out(3),
        "large-fan-out": lambda: override_fan_out(5),
    }
)
