import ast
import pickle
import re

from cookbook import CheckError, InputError
from cookbook.core.processes import CrashError, Printed
from cookbook.toolchain.convert import ExportError

from helpers import ROOT


def test_the_message_is_the_fields_and_they_survive_a_subprocess(tmp_path):
    error = CheckError("It failed.", " Try again.", log=tmp_path)
    assert str(error) == f"It failed. Try again. The log is {tmp_path}"
    for sent in (error, ExportError("ncnn", error, tmp_path), CrashError(-11, Printed("boom"))):
        again = pickle.loads(pickle.dumps(sent))
        assert (type(again), str(again), vars(again)) == (type(sent), str(sent), vars(sent))


def test_they_are_still_made_and_caught_as_plain_errors():
    assert isinstance(CheckError(), RuntimeError)
    error = InputError("Just a message.")
    assert isinstance(error, ValueError) and error.args == ("Just a message.",)
    assert (error.cause, error.fix, error.log) == ("Just a message.", "", None)


def test_a_fix_is_never_left_inside_a_cause():
    """A second sentence that tells the user what to do belongs in the second argument."""
    advice = re.compile(
        r"\. (Add|Check|Choose|Give|Install|Leave|Make|Name|Pass|Run|Save|Set|Use) "
    )
    calls = [
        (file.name, node)
        for file in (ROOT / "cookbook").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("InputError", "CheckError")
    ]
    assert len(calls) > 100
    assert not [
        (name, call.lineno) for name, call in calls if advice.search(ast.unparse(call.args[0]))
    ]
