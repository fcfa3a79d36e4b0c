"""The paths of the package's resource directories."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def get_resource_path(name: str) -> Path:
    """Return the directory `name`, "data" or "notebooks", in the wheel or the source checkout."""
    in_wheel = _PACKAGE / "_shipped" / name
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parent / name
