"""The --container-* options, spelt as NVIDIA's pyxis spells them."""

import os

from batchyard.model.image import MAX_MOUNTS, Image, read_mounts, read_source
from batchyard.slurm.submit.settings import Settings

_OPTIONS = (
    "container-image",
    "container-mounts",
    "container-workdir",
    "container-env",
    "container-mount-home",
)


def read_image(settings: Settings, workdir: str, *, in_job: bool = False) -> Image | None:
    """Relative paths start at `workdir`."""
    if settings.keys().isdisjoint(_OPTIONS):
        return None
    option, source = "container-image", None
    try:
        if option in settings:
            source = read_source(settings[option], workdir)
        option = "container-mounts"
        mounts = read_mounts(settings.get(option, ""), workdir)
    except ValueError as error:
        raise settings.error(f"Invalid --{option} specification: {error}") from None
    if source is None and not in_job:
        given = next(name for name in _OPTIONS if name in settings)
        raise settings.error(f"--{given} needs --container-image")
    inside = settings.get("container-workdir")
    variables = tuple(filter(None, map(str.strip, settings.get("container-env", "").split(","))))
    if len(variables) > MAX_MOUNTS or not all(name.isidentifier() for name in variables):
        raise settings.error(f"--container-env takes the names of up to {MAX_MOUNTS} variables")
    image = Image(
        source,
        mounts,
        os.path.join(workdir, inside) if inside else "",
        settings.get("container-mount-home"),
        variables,
    )
    try:
        image.check()
    except ValueError as error:
        raise settings.error(f"Invalid container specification: {error}") from None
    return image if source or in_job else None
