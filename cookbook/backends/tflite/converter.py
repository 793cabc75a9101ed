"""TFLite, through litert-torch."""

from cookbook.backends.graph import Conversion
from cookbook.core.processes import quietly


def convert(job: Conversion) -> None:
    with quietly(job.log):
        import litert_torch

        litert_torch.config.show_progress = False  # in Jupyter it would draw past the log
        litert_torch.convert(job.module, tuple(job.examples)).export(str(job.graph.path))
