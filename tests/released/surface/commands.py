"""Every command, with its arguments and flags."""

import click

from cepdb.cli import cli


def surface():
    return dict(_commands(click.Context(cli, info_name="cepdb", **cli.context_settings)))


def _commands(context):
    command = context.command
    parameters = [parameter.to_info_dict() for parameter in command.get_params(context)]
    arguments = [parameter for parameter in parameters if parameter["param_type_name"] == "argument"]
    options = [parameter for parameter in parameters if parameter not in arguments]
    # Click keeps the help option of a command's first context, which another test may have made without the group.
    options.append({"opts": context.help_option_names, "secondary_opts": [], "is_flag": True})
    shown = {
        "arguments": [{"name": argument["name"], **_values(argument)} for argument in arguments],
        "flags": {
            flag: _values(option) for option in options for flag in sorted(option["opts"] + option["secondary_opts"])
        },
        "required": [parameter["opts"][0] for parameter in parameters if parameter["required"]],
    }
    yield " ".join(_names(context)), shown
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _commands(click.Context(command.get_command(context, name), context, name))


def _names(context):
    return [*_names(context.parent), context.info_name] if context else []


def _values(parameter):
    """What a parameter takes. What it lacks is left out, so that it may be added."""
    if parameter.get("is_flag"):
        return {"values": 0}
    default = parameter["default"]
    extras = {
        "repeats": parameter["multiple"],
        "variable": parameter["envvar"],
        "choices": {choice: {} for choice in parameter["type"].get("choices", ())},
        "default": None if default is None or callable(default) else str(default),
    }
    return {"values": parameter["nargs"], **{name: value for name, value in extras.items() if value}}
