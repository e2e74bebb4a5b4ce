"""Lists the public interface, and what a later one breaks of it.

Run as a script with a release installed, it prints that release's file for
``tests/package/released/``. griffe is not used because it takes the names that ``__init__.pyi``
exports for private, and the modules behind them for public.
"""

import dataclasses
import importlib
import inspect
import json

PACKAGES = {"srcl": "srcl", "kpca_nlm": "kpca-nlm"}
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
REQUIRED = "required"


def describe():
    """Map each public name to its parameters, as [name, kind, default], or to None."""
    names, commands = {}, {}
    for package, program in PACKAGES.items():
        names |= names_of(importlib.import_module(package), package)
        main = importlib.import_module(f"{package}.cli").main
        for name in main.list_commands(None):
            commands |= options_of(main.get_command(None, name), f"{program} {name}")
        commands |= options_of(main, program)
    return {"python": names, "commands": commands}


def names_of(thing, path):
    names = {path: parameters_of(thing) if callable(thing) else None}
    if inspect.ismodule(thing):
        for name in thing.__all__:
            names |= names_of(getattr(thing, name), f"{path}.{name}")
    elif inspect.isclass(thing):
        ours = [base for base in thing.__mro__ if base.__module__.split(".")[0] in PACKAGES]
        fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
        for name in {*(name for base in ours for name in vars(base)), *(f.name for f in fields)}:
            if not name.startswith(("_", "set_")):
                member = getattr(thing, name, None)
                names[f"{path}.{name}"] = parameters_of(member) if callable(member) else None
    return names


def parameters_of(function):
    if inspect.isclass(function) and function.__init__ is dict.__init__:
        return None  # It has no signature.
    return [
        [each.name, each.kind.name, REQUIRED if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def options_of(command, path):
    options = {path: {}}
    n_arguments = 0
    for parameter in command.params:
        info = parameter.to_info_dict()
        entry = {
            "takes": "nothing" if info.get("is_flag") else info["nargs"],
            "repeats": info["multiple"],
            "required": info["required"],
            "default": None if callable(info["default"]) else info["default"],
            "choices": list(info["type"].get("choices", [])),
        }
        flags = [*info["opts"], *info["secondary_opts"]]
        if info["param_type_name"] == "argument":
            n_arguments += 1
            flags = [f"<{n_arguments}>"]
        options |= {f"{path} {flag}": entry for flag in flags}
    return json.loads(json.dumps(options))


def breaks(old, new):
    """Yield a sentence for each way in which a program for `old` could fail on `new`."""
    for part, compare in (("python", parameter_breaks), ("commands", option_breaks)):
        for name, before in old[part].items():
            if name not in new[part]:
                yield f"{name} is gone"
            else:
                yield from (f"{name}: {fault}" for fault in compare(before, new[part][name]))
    for name, option in new["commands"].items():
        is_added = name not in old["commands"] and name.rpartition(" ")[0] in old["commands"]
        if is_added and option.get("required"):
            yield f"{name} is new and required"


def parameter_breaks(before, after):
    if (before is None) != (after is None):
        yield "it changed between a value and a callable"
        return
    now = {name: (at, kind, default) for at, (name, kind, default) in enumerate(after or [])}
    takes_any_keyword = any(kind == "VAR_KEYWORD" for _, kind, _ in after or [])
    for position, (name, kind, default) in enumerate(before or []):
        if name.startswith("_"):
            now.pop(name, None)
            continue
        if name not in now:
            if not (kind == "KEYWORD_ONLY" and takes_any_keyword):
                yield f"{name} is gone"
            continue
        new_position, new_kind, new_default = now.pop(name)
        is_moved = kind in BY_POSITION and new_position != position
        if is_moved or new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is passed in another way"
        if default not in (REQUIRED, new_default):
            yield f"the default of {name} changed"
    for name, (_, kind, default) in now.items():
        if default == REQUIRED and not kind.startswith("VAR_") and not name.startswith("_"):
            yield f"{name} is new and required"


def option_breaks(before, after):
    if not before:
        return
    if before["takes"] != after["takes"] or before["repeats"] > after["repeats"]:
        yield "it takes another number of values"
    if after["required"] > before["required"]:
        yield "it is now required"
    if before["default"] not in (None, after["default"]):
        yield "its default changed"
    if after["choices"] and not set(before["choices"] or [None]) <= set(after["choices"]):
        yield "it takes fewer values"


if __name__ == "__main__":
    parts = [
        f'"{part}": {{\n'
        + ",\n".join(f"{json.dumps(name)}: {json.dumps(entries[name])}" for name in sorted(entries))
        + "\n}"
        for part, entries in describe().items()
    ]
    print("{" + ",\n".join(parts) + "}")
