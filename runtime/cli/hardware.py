"""hw."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument

from . import options as shared


def hw(
    preset: Annotated[str | None, Argument(metavar="[PRESET|FILE]")] = None,
    settings: shared.Settings = None,
    json: shared.Json = False,
) -> None:
    """List the hardware presets, or show one machine with every key resolved."""
    from ...hwconfigs.config import HWConfig, headline_keys
    from ...hwconfigs.keys import unit_of, words_of
    from ...hwconfigs.layers import preset_names

    if preset or settings:
        machine = shared.hardware(preset, settings)
        rows = (
            (key, value, unit_of(key).name, HWConfig.model_fields[key].description)
            for key, value in machine.readable().items()
        )
        shared.print_json(machine.model_dump()) if json else shared.print_table(
            preset or "qc-u", ("key", "value", "unit", "meaning"), rows
        )
    elif json:
        shared.print_json({name: HWConfig(name).model_dump() for name in preset_names()})
    else:
        keys = headline_keys(*words_of("kind"))
        presets = ((name, HWConfig(name).readable()) for name in preset_names())
        shared.print_table(
            "Presets",
            ("preset", *keys),
            ((name, *(shown.get(key, "") for key in keys)) for name, shown in presets),
        )


COMMANDS: dict[str, Callable[..., None]] = {"hw": hw}
