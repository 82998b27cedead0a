"""The options that cut a large frame into tiles."""

from __future__ import annotations

from functools import wraps
from typing import Any, Callable

import click

from edgedet.cli.export_options import sides


def tile_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets `tile`, and `tile_overlap` if it was given, as a detector's call takes them."""

    @click.option(
        "--tile", is_flag=True, help="Also look at overlapping tiles, for small objects in large frames."
    )
    @click.option(
        "--tile-size", callback=sides, metavar="640|HxW", help="Implies --tile.  [default: the model's input]"
    )
    @click.option("--tile-overlap", type=float, help="A share of the side; implies --tile.  [default: 0.2]")
    @wraps(command)
    def with_tiles(
        tile: bool, tile_size: tuple[int, int] | None, tile_overlap: float | None, **options: Any
    ) -> Any:
        overlap = {} if tile_overlap is None else {"tile_overlap": tile_overlap}
        return command(tile=tile_size or tile or bool(overlap), **overlap, **options)

    return with_tiles
