import numpy as np
import torch


def convert(job):
    layers = [part for part in job.module.modules() if isinstance(part, torch.nn.Linear)]
    np.savez(job.graph.path, *(p.detach().numpy() for layer in layers for p in layer.parameters()))
