"""The stores of a corpus: SQLite on one machine, or PostgreSQL for several."""

import re

from leadline.core.errors import InputError, require_extra
from leadline.core.paths import get_home_path
from leadline.documents.paths import Paths, parse_paths
from leadline.retrieval.index.store import CorpusStore

# Also accepts SQLAlchemy's form, which names a driver.
_SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)


def split_paths_and_url(paths: Paths, store: str | None) -> tuple[list[str], str | None]:
    """Return the file names and the store's URL, which is `store` or one of `paths`."""
    if store is not None and not _SCHEME.match(store):
        raise InputError("`store` must be a URL such as postgresql://user@host/database.")
    names = parse_paths(paths)
    urls = {name for name in [*names, store or ""] if _SCHEME.match(name)}
    if len(urls) > 1:
        raise InputError("Two store URLs were given. A corpus has one store.")
    return [name for name in names if name not in urls], next(iter(urls), None)


def open_store(
    url: str | None, *, may_create: bool = True, must_persist: bool = False
) -> CorpusStore:
    if url is None:
        from leadline.retrieval.stores.sqlite_store import SqliteStore

        return SqliteStore(get_home_path("index"), must_persist=must_persist)
    with require_extra("postgres"):
        from leadline.retrieval.stores.postgres_store import PostgresStore
    return PostgresStore(_SCHEME.sub("postgresql://", url, count=1), may_create=may_create)
