"""The program: its commands, and what they all do with their options and errors."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from importlib import import_module
from inspect import Signature, signature
from typing import Annotated, Any

from typer import Exit, Option, Typer, echo

from mvexact.cli.commands import checking, proving, risks, solving, writing
from mvexact.cli.statuses import BAD_INPUT
from mvexact.errors import InvalidArgument, MvexactError

app = Typer(
    help="The ground truth for finite MDPs.\n\n"
    "Exit status: 0 fine, 1 a check or claim failed, 2 bad input or a file that cannot be "
    "written, 3 a claim is undecided, 4 the command could not finish.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _add(run: Callable[..., None], **settings: Any) -> None:
    """Add a command. A parameter that is a dataclass stands for one option for each field."""
    declared = signature(run).parameters
    groups = {
        name: signature(parameter.annotation).parameters
        for name, parameter in declared.items()
        if is_dataclass(parameter.annotation) and callable(parameter.annotation)
    }

    @wraps(run)
    def command(**options: Any) -> None:
        try:
            if options.get("json") and options.get("latex"):
                raise InvalidArgument("both --json and --latex are given; choose one.")
            for name, fields in groups.items():
                given = {field: options.pop(field) for field in fields}
                options[name] = declared[name].annotation(**given)
            run(**options)
        except MvexactError as error:
            from mvexact.cli.messages import in_options

            echo(f"Error: {in_options(error)}", err=True)
            raise Exit(BAD_INPUT) from None

    flat = [
        option.replace(kind=option.KEYWORD_ONLY)
        for name, parameter in declared.items()
        for option in groups.get(name, {name: parameter}).values()
    ]
    vars(command)["__signature__"] = Signature(flat)
    command.__annotations__ = {option.name: option.annotation for option in flat}
    app.command(context_settings=settings)(command)


def _show_version(asked: bool) -> None:
    if asked:
        echo(f"mvexact {import_module('importlib.metadata').version('mvexact')}")
        raise Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


_add(solving.evaluate)
_add(checking.check)
_add(solving.optimize)
_add(solving.frontier)
_add(risks.risk)
_add(risks.chain)
_add(proving.prove, ignore_unknown_options=True)  # a claim may start with a minus sign
_add(proving.claims)
_add(writing.vectors)
_add(writing.study)
