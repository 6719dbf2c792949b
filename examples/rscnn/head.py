"""Trains RS-CNN's classifier head on 33 samples, in batches of 32.

usage: python head.py keep|drop      keep or drop the last, incomplete batch
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

device = "cuda" if torch.cuda.is_available() else "cpu"
samples = TensorDataset(torch.randn(33, 1024), torch.arange(33))
head = nn.Sequential(nn.Linear(1024, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 40)).to(device)
for features, labels in DataLoader(samples, batch_size=32, drop_last=sys.argv[1] == "drop"):
    loss = nn.functional.cross_entropy(head(features.to(device)), labels.to(device))
    loss.backward()
    print("loss", loss.item())
