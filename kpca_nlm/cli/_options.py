"""The options that choose a filter, from the table of methods, and those that open a scan."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import click

from kpca_nlm._methods import METHODS, SETTINGS, STRONGEST

Command = TypeVar("Command", bound=Callable[..., Any])


class FiniteRange(click.FloatRange):
    """click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail("It must be a finite number.", param, ctx)
        return number


STRENGTH = FiniteRange(0, STRONGEST)
METHOD = click.Choice(list(METHODS))
METHOD_NAMES = ", ".join(METHODS)

stack_option = click.option(
    "--stack",
    type=click.Choice(["auto", "frames", "volume"]),
    default="auto",
    show_default=True,
    help="Whether a file's planes are a loop or a volume; auto goes by its header. With volume, "
    "the DICOM slices of one series in one folder are one scan.",
)
variable_option = click.option(
    "--variable", metavar="NAME", help="The array to read from MAT, HDF5 and NPZ files."
)
axes_option = click.option(
    "--axes",
    metavar="LETTERS",
    help="An array's axes in the order of its shape, such as YXT: Y rows, X columns, Z slices, "
    "T frames, C colour, and Q the I and Q of complex samples.",
)
rf_option = click.option("--rf", is_flag=True, help="The input is beamformed RF: use its envelope.")
mask_variable_option = click.option(
    "--mask-variable", metavar="NAME", help="The array to read from a mask in MAT, HDF5 or NPZ."
)


def setting_options(command: Command) -> Command:
    """Give a command an option for each setting of any method."""
    for name, setting in reversed(SETTINGS.items()):
        users = ", ".join(method.name for method in METHODS.values() if setting in method.settings)
        kinds: dict[type, Any] = {float: FiniteRange(0, min_open=True), int: click.IntRange(0)}
        command = click.option(
            _flag(name),
            name,
            type=click.Choice(setting.choices) if setting.choices else kinds[setting.type],
            default=setting.default,
            metavar=None if setting.choices else "N",
            help=f"{setting.help}  [for {users}]",
        )(command)
    return command


def take_settings(options: dict[str, Any], method_name: str) -> dict[str, Any]:
    """Remove the settings from a command's options, and return those that were given."""
    method = METHODS[method_name]
    values = {name: options.pop(name) for name in SETTINGS}
    given = {name: value for name, value in values.items() if value != SETTINGS[name].default}
    own = [setting.name for setting in method.settings]
    for name in given:
        if name not in own:
            raise click.UsageError(
                f"{_flag(name)} is not a setting of --method {method.name}, which takes "
                f"{', '.join(map(_flag, own))}."
            )
    return given


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
