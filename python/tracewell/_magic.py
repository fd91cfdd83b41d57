"""`%%tracewell`: records a notebook's cell and shows the timeline under it."""

from __future__ import annotations

import ast
import shlex
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from ._error import Error
from ._record import Recording
from ._view import view


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext tracewell`."""

    def tracewell(line: str, cell: str) -> object:
        """Records the cell and shows its timeline. Takes the flags of `tracewell record`.

        %%tracewell --calls -o step.tw
        """
        body, value = _compile(shell, cell)
        recording = Recording(shlex.split(line))
        try:
            recording.__enter__()
        except Error as error:
            raise UsageError(str(error)) from None
        # `run_cell` would fill a recording of calls with IPython's own.
        try:
            exec(body, shell.user_global_ns, shell.user_ns)
            return eval(value, shell.user_global_ns, shell.user_ns) if value else None
        finally:
            recording.__exit__(None, None, None)
            display(view(recording))

    shell.register_magic_function(tracewell, "cell")


def _compile(shell: Any, cell: str) -> tuple[CodeType, CodeType | None]:
    """Compiles the cell's statements and, separately, the expression that ends it."""
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    value = None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        value = shell.compile(ast.Expression(tree.body.pop().value), name, "eval")
    return shell.compile(tree, name, "exec"), value
