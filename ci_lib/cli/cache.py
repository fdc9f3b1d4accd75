"""The `cache` commands: what is stored, and freeing it."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ci_lib.cli.options import Settings, common_options
from ci_lib.errors import UsageError
from ci_lib.system.cancellation import Deadline, stop_on_signals

if TYPE_CHECKING:
    from ci_lib.store import Listed, Store

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_local = click.option("--local", is_flag=True, help="This machine's own cache, even if the configuration has a store.")


def _read_age(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,9})([smhdw])", text)):
        raise click.BadParameter(f"{text!r} is not an age; write one like 12h, 30d or 8w")
    return int(found[1]) * _SECONDS[found[2]]


def _read_size(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    from ci_lib.config.fields import bytes_in

    if text is None:
        return None
    if text == "0":
        return 0
    try:
        if text.isdigit():  # someone who means 50g would lose everything
            raise ValueError(f"{text!r} has no unit; write a size like 512m or 50g")
        return bytes_in(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _open(local: bool) -> "Store":
    from ci_lib.config.loading import find_default, load
    from ci_lib.store import open_store

    if local:
        return open_store(None)
    try:
        paths = click.get_current_context().ensure_object(Settings).files or [str(find_default())]
    except UsageError:
        return open_store(None)
    return open_store(load(*paths).store)


@click.group()
@common_options
def cache() -> None:
    """Stored packages and cache entries."""


@cache.command("list")
@click.option("--json", "as_json", is_flag=True, help="One object, with sizes in bytes.")
@_local
@common_options
def list_entries(as_json: bool, local: bool) -> None:
    """Show what is stored, the most recently used first."""
    from ci_lib.store import tool_folders

    store = _open(local)
    with stop_on_signals() as stop:
        listing, tools = store.listing(Deadline(stop)), tool_folders(Deadline(stop))
    if as_json:
        click.echo(json.dumps({**listing.model_dump(mode="json"), "tools": tools}, indent=2))
        return
    _show(listing.entries)
    unreadable = f", and {listing.unreadable} damaged or from a later ci-lib" if listing.unreadable else ""
    click.echo(f"{listing.location}: {_size(listing.size)} in {_count(len(listing.entries), 'entry')}{unreadable}")
    for folder, size in tools.items():
        click.echo(f"{folder}: {_size(size)}, which prune leaves alone")


@cache.command()
@click.option("--older-than", metavar="AGE", callback=_read_age, help="Remove entries unused for this long, as 30d.")
@click.option("--max-size", metavar="SIZE", callback=_read_size, help="Remove entries until the rest fit, as 50g.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and change nothing.")
@_local
@common_options
def prune(older_than: int | None, max_size: int | None, dry_run: bool, local: bool) -> None:
    """Free space, the least recently used first. It is safe beside running builds.

    With no limit it removes only what no entry needs.
    """
    store = _open(local)
    with stop_on_signals() as stop:
        pruned = store.prune(Deadline(stop), older_than=older_than, max_size=max_size, dry_run=dry_run)
    _show(pruned.entries)
    others = {"damaged entry": pruned.damaged, "file": pruned.blobs, "unfinished write": pruned.partials}
    counts = [_count(len(pruned.entries), "entry"), *(_count(n, noun) for noun, n in others.items() if n)]
    click.echo(
        f"{store.location}: {'would remove' if dry_run else 'removed'} {', '.join(counts)} "
        f"({_size(pruned.freed)}), leaving {_size(pruned.left)}"
    )
    if max_size is not None and pruned.left > max_size:
        click.echo("ci-lib: that is over --max-size: the rest is in use by builds, or from a later ci-lib", err=True)


def _show(entries: Sequence["Listed"]) -> None:
    table = [["PIPELINE", "STAGE", "SCOPE", "KEY", "SIZE", "LAST USED (UTC)", ""]]
    for entry in entries:
        key = entry.key[:12] if entry.reusable else "-"
        cells = entry.pipeline, entry.stage, entry.scope, key, _size(entry.size), f"{entry.used:%Y-%m-%d %H:%M}"
        table.append([*(_CONTROL.sub(" ", cell) for cell in cells), "in use" if entry.pinned else ""])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table if entries else ():
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else re.sub('y$', 'ie', noun) + 's'}"


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}B" if power else f"{size} B"
