import argparse
import os
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context

from cookbook.core.processes import usable_cores
from tools import ROOT
from tools.models.page import record, recorded
from tools.models.rows import ARCHITECTURES, measure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.models")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(ARCHITECTURES)} (default: all)")
    parser.add_argument("--workers", type=int, default=min(usable_cores(), 4))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in ARCHITECTURES]:
        parser.error(f"there is no architecture '{unknown[0]}'")
    os.chdir(ROOT)
    os.environ["OMP_NUM_THREADS"] = "1"  # each core has a worker
    with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as pool:
        names = {pool.submit(measure, name): name for name in arguments.names or ARCHITECTURES}
        for done in as_completed(names):
            record(recorded() | {names[done]: done.result()})  # after each, as the whole takes long
            print(f"Measured {names[done]}", flush=True)


if __name__ == "__main__":
    main()
