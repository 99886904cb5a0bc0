"""The URL by which a client other than obstore can fetch a store's file."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from reader.support.extras import from_extra

# Each is used at once, but the server's clock may be ahead.
_LIFETIME = timedelta(minutes=15)


def links_to(store: Any) -> Callable[[str], str] | None:
    """From a file's name to its URL. None for Azure and Google, where signing may need a permission of its own."""
    obstore = from_extra("obstore", "remote")
    if isinstance(store, obstore.store.HTTPStore):
        parts = urlsplit(store.url)
        return lambda name: parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl()
    if not isinstance(store, obstore.store.S3Store):
        return None
    skip_signature = store.config.get("skip_signature", os.environ.get("AWS_SKIP_SIGNATURE", ""))
    if skip_signature.lower() not in ("1", "true", "on", "yes", "y"):
        return lambda name: obstore.sign(store, "GET", name, _LIFETIME)
    # obstore tells an address only by signing it, and would search for credentials to do so.
    config = {**store.config, "access_key_id": "none", "secret_access_key": "none"}
    stand_in = obstore.store.S3Store(prefix=store.prefix, config=config)
    return lambda name: obstore.sign(stand_in, "GET", name, _LIFETIME).partition("?")[0]
