"""Confined processes for the code and commands that models write."""

from taskhand_workers.sandbox.blocks import extract_code
from taskhand_workers.sandbox.interpreter import DEFAULT_IMPORTS, BlockResult, Interpreter, function_name
from taskhand_workers.sandbox.launch import SandboxUnavailableError
from taskhand_workers.sandbox.shell import ShellResult, run_shell

__all__ = [
    "DEFAULT_IMPORTS",
    "BlockResult",
    "Interpreter",
    "SandboxUnavailableError",
    "ShellResult",
    "extract_code",
    "function_name",
    "run_shell",
]
