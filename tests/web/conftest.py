import subprocess
from contextlib import ExitStack

import pytest

from helpers import COOKBOOK


@pytest.fixture
def serve():
    """Start the real command on the default library, and return the address that it prints."""
    with ExitStack() as stack:

        def start(*flags):
            command = [*COOKBOOK, "serve", *flags]
            child = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            )
            stack.callback(child.terminate)
            start.child = child
            return child.stdout.readline().strip()

        yield start
