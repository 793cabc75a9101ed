"""ExecuTorch, through torch.export. XNNPACK takes the operators that it has."""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

from cookbook.backends.graph import Conversion
from cookbook.core.processes import quietly


def convert(job: Conversion) -> None:
    with quietly(job.log), torch.no_grad():
        program = torch.export.export(job.module, tuple(job.examples))
        lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
        job.graph.path.write_bytes(lowered.to_executorch().buffer)
