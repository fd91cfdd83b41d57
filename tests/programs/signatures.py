"""Prints the signature of each public name of the package in the given directory, as words."""

import importlib
import inspect
import json
import sys

sys.path.insert(0, sys.argv[1])
tracewell = importlib.import_module("tracewell")


def words(thing):
    if inspect.isclass(thing):
        members = {name for base in thing.__mro__[:-1] for name in vars(base)}
        yield from members & {"__call__", "__enter__", "__fspath__", "_repr_html_"}
        if issubclass(thing, Exception):
            yield from (f"is:{base.__name__}" for base in thing.__mro__[1:-1])
            return
        yield from (name for name in members if not name.startswith("_"))
        # The others are made by functions.
        if not thing.__name__.islower():
            return
    signature = inspect.signature(thing)
    required = []
    for place, (name, parameter) in enumerate(signature.parameters.items()):
        if parameter.kind == parameter.VAR_KEYWORD:
            yield "**"
            continue
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            yield f"{place}:{name}"
        if parameter.kind >= parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}=" + (
                "" if parameter.default is parameter.empty else repr(parameter.default)
            )
        if parameter.default is parameter.empty:
            required.append(name)
    yield "needs:" + ("+".join(required) or "nothing")
    yield "gives:" + signature.return_annotation.replace(" ", "")


public = {name: getattr(tracewell, name) for name in tracewell.__all__}
public["ray.runtime_env"] = tracewell.ray.runtime_env
public["load_ipython_extension"] = tracewell.load_ipython_extension
print(
    json.dumps(
        [[f"tracewell.{name}", word] for name, value in public.items() for word in words(value)]
    )
)
