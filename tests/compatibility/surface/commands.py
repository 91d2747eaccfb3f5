"""The commands, with their arguments and flags."""

import re

import click

# A setting's flag leaves parsing to the settings. Its help ends in [QUEUE_LEASE; default: 15].
SETTING = re.compile(r"\[(QUEUE_\w+)(?:; default: (.*))?\]$")


def lines(programs):
    for path, context in _walk(programs):
        parameters = context.command.get_params(context)
        required = sorted(_name(each) for each in parameters if each.required)
        yield f"{path}: requires ({', '.join(required)})"
        arguments = [each for each in parameters if isinstance(each, click.Argument)]
        for each in parameters:
            is_argument = each in arguments
            facts = [f"argument {arguments.index(each) + 1}"] if is_argument else []
            choices = _choices(each)
            facts += _facts(each, choices)
            for name in [_name(each)] if is_argument else [*each.opts, *each.secondary_opts]:
                yield f"{path} {name}: {', '.join(facts)}"
                yield from (f"{path} {name}: may be {choice}" for choice in choices)


def with_json(programs):
    return [
        path
        for path, context in _walk(programs)
        if any("--json" in each.opts for each in context.command.params)
    ]


def _walk(commands, parent=None):
    for name, command in commands.items():
        context = click.Context(command, parent, name, **command.context_settings)
        yield context.command_path, context
        if isinstance(command, click.Group):
            names = command.list_commands(context)
            yield from _walk({each: command.get_command(context, each) for each in names}, context)


def _name(parameter):
    if isinstance(parameter, click.Argument):
        return parameter.human_readable_name.strip("[].")
    return parameter.opts[0]


def _choices(parameter):
    if re.fullmatch(r"\w+(\|\w+)+", parameter.metavar or ""):
        return parameter.metavar.split("|")
    return getattr(parameter.type, "choices", ())


def _facts(parameter, choices):
    info = parameter.to_info_dict()
    if info.get("is_flag"):
        yield "switch"
    else:
        yield "choice" if choices else parameter.type.name
        if info.get("flag_value"):
            yield f"{info['flag_value']} if given alone"
    for bound in "min", "max":
        if info["type"].get(bound) is not None:
            yield f"{bound} {info['type'][bound]}"
    if parameter.multiple or parameter.nargs == -1:
        yield "repeatable"
    variable, default = parameter.envvar, info["default"]
    if setting := SETTING.search(info.get("help") or ""):
        variable, default = setting.groups()
    if default is not None and default is not False:
        yield f"default {default}"
    if variable:
        yield f"variable {variable}"
