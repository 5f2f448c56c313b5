"""Prints what a program can depend on in `import nightmill`. It is a script, so that it imports the release at hand."""

import dataclasses
import inspect

import nightmill


def arguments(name, function):
    """With the places of those that may be given by place, so a new one can only go last."""
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        default = "" if one.default is one.empty else f" = {one.default!r}"
        yield f"argument {name}: {'keyword' if one.kind is one.KEYWORD_ONLY else place} {one.name}{default}"


def members(name, kind):
    if issubclass(kind, Exception):
        bases = (base.__name__ for base in kind.__mro__[1:])
        yield from (f"exception {name}: is {base}" for base in bases if not base.startswith("_"))
    if dataclasses.is_dataclass(kind):
        yield from (f"attribute {name}.{field.name}" for field in dataclasses.fields(kind))
    for member, value in inspect.getmembers(kind):
        if not member.startswith("_") and isinstance(value, property):
            yield f"attribute {name}.{member}"
        elif not member.startswith("_") and inspect.isfunction(value):
            yield from arguments(f"{name}.{member}", value)


def lines():
    for name in nightmill.__all__:
        yield f"name {name}"
        value = getattr(nightmill, name)
        yield from members(name, value) if inspect.isclass(value) else arguments(name, value)
    [row] = nightmill.submit(texts=["One"], labels=["a", "b"], fields={"total": "money"}).results()
    yield from (f"key results: {key}" for key in row)


if __name__ == "__main__":
    print("\n".join(lines()))
