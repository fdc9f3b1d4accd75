"""The `cache` commands, which show what is stored and free space."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ci_lib.cli.options import Settings, common_options
from ci_lib.cli.tables import table_lines
from ci_lib.errors import UsageError
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.wording import format_bytes, plural

if TYPE_CHECKING:
    from ci_lib.store import ListedEntry, PruneResult, Store

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 60 * 60, "d": 24 * 60 * 60, "w": 7 * 24 * 60 * 60}
_KEY_DIGITS_SHOWN = 12

_local_option = click.option(
    "--local", is_flag=True, help="Use this machine's own cache, even if the configuration has a store."
)


def _parse_age(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    """Return an age such as "30d" in seconds."""
    if text is None:
        return None
    match = re.fullmatch(r"(?P<number>[0-9]{1,9})(?P<unit>[smhdw])", text)
    if not match:
        raise click.BadParameter(f"{text!r} is not an age; write one like 12h, 30d or 8w")
    return int(match["number"]) * _SECONDS_PER_UNIT[match["unit"]]


def _parse_size(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    """Return a size such as "50g" in bytes."""
    from ci_lib.config.fields import bytes_in

    if text is None:
        return None
    if text == "0":
        return 0
    if text.isdigit():
        # If this were read as bytes, someone who writes 50 and means 50g would lose everything.
        raise click.BadParameter(f"{text!r} has no unit; write a size like 512m or 50g")
    try:
        return bytes_in(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _choose_store(local: bool) -> "Store":
    """Open the configuration's store. With `local`, or without a configuration, open this machine's own."""
    from ci_lib.config.loading import find_default, load
    from ci_lib.store import open_store

    if local:
        return open_store(None)
    settings = click.get_current_context().ensure_object(Settings)
    try:
        config_files = settings.files or [str(find_default())]
    except UsageError:
        return open_store(None)
    # A configuration that cannot be loaded stays an error, or `prune` would empty the wrong store.
    pipeline = load(*config_files)
    return open_store(pipeline.store)


@click.group()
@common_options
def cache() -> None:
    """List and remove stored packages and cache entries."""


@cache.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with sizes in bytes.")
@_local_option
@common_options
def list_entries(as_json: bool, local: bool) -> None:
    """Show what is stored, the most recently used first."""
    from ci_lib.store import tool_folders

    store = _choose_store(local)
    with stop_on_signals() as stop:
        listing = store.listing(Deadline(stop))
        tool_folder_sizes = tool_folders(Deadline(stop))
    if as_json:
        document = {**listing.model_dump(mode="json"), "tools": tool_folder_sizes}
        click.echo(json.dumps(document, indent=2))
        return

    _show_entries(listing.entries)
    total = f"{listing.location}: {format_bytes(listing.size)} in {_count_entries(len(listing.entries))}"
    if listing.unreadable:
        total += f", and {listing.unreadable} damaged or written by a later ci-lib"
    click.echo(total)
    for folder, size in tool_folder_sizes.items():
        click.echo(f"{folder}: {format_bytes(size)}, which prune leaves alone")


@cache.command()
@click.option(
    "--older-than",
    metavar="AGE",
    callback=_parse_age,
    help="Remove the entries that have not been used for this long, such as 30d.",
)
@click.option(
    "--max-size",
    metavar="SIZE",
    callback=_parse_size,
    help="Remove entries until the rest fit in this size, such as 50g.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be removed, and remove nothing.")
@_local_option
@common_options
def prune(older_than: int | None, max_size: int | None, dry_run: bool, local: bool) -> None:
    """Free space, starting with the least recently used entries. This is safe while builds are running.

    Without --older-than or --max-size, only the files that no entry needs are removed.
    """
    store = _choose_store(local)
    with stop_on_signals() as stop:
        pruned = store.prune(Deadline(stop), older_than=older_than, max_size=max_size, dry_run=dry_run)
        keeps_removed_files = store.keeps_removed_files(Deadline(stop))

    _show_entries(pruned.entries)
    verb = "would remove" if dry_run else "removed"
    freed = format_bytes(pruned.freed)
    click.echo(f"{store.location}: {verb} {_count_removed(pruned)} ({freed}), leaving {format_bytes(pruned.left)}")
    if keeps_removed_files:
        click.echo(
            "ci-lib: this bucket keeps the earlier versions of its objects, so removing one frees no space. "
            "Give it a lifecycle rule that expires noncurrent versions and delete markers.",
            err=True,
        )
    if max_size is not None and pruned.left > max_size:
        click.echo(
            "ci-lib: the store is still over --max-size. What is left is in use by builds, "
            "or was written by a later ci-lib.",
            err=True,
        )


def _show_entries(entries: Sequence["ListedEntry"]) -> None:
    if not entries:
        return
    rows = [["PIPELINE", "STAGE", "SCOPE", "KEY", "SIZE", "LAST USED (UTC)", ""]]
    for entry in entries:
        key = entry.key[:_KEY_DIGITS_SHOWN] if entry.reusable else "-"
        last_used = f"{entry.used:%Y-%m-%d %H:%M}"
        remark = "in use" if entry.pinned else ""
        rows.append([entry.pipeline, entry.stage, entry.scope, key, format_bytes(entry.size), last_used, remark])
    for line in table_lines(rows):
        click.echo(line)


def _count_removed(pruned: "PruneResult") -> str:
    """Return the counts of what a prune removed: "2 entries, 1 damaged entry, 5 files"."""
    counts = [_count_entries(len(pruned.entries))]
    if pruned.damaged:
        counts.append(_count_entries(pruned.damaged, adjective="damaged "))
    if pruned.blobs:
        counts.append(plural(pruned.blobs, "file"))
    if pruned.partials:
        counts.append(plural(pruned.partials, "unfinished write"))
    return ", ".join(counts)


def _count_entries(count: int, adjective: str = "") -> str:
    noun = "entry" if count == 1 else "entries"
    return f"{count:,} {adjective}{noun}"
