"""Packages and cache entries, in a folder or on S3."""

from ci_lib.store.factory import open_store
from ci_lib.store.model import Entry, ListedEntry, Listing, PruneResult
from ci_lib.store.store import Store
from ci_lib.store.tool_caches import tool_folders

__all__ = ["Entry", "ListedEntry", "Listing", "PruneResult", "Store", "open_store", "tool_folders"]
