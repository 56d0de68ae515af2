"""The keys of markers. A marker stores when an item's last job was sent.

They must equal the keys of the TypeScript scheduler, so that this one can take over its Redis.
"""

from hashlib import sha256

MARKER_LIFETIME_DAYS = 30

# These are the characters that JavaScript's trim() removes. Python's strip() would give other keys,
# since it also removes U+001C to U+001F and U+0085, and keeps U+FEFF.
JS_WHITESPACE = (
    "\t\n\v\f\r \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


def page_enqueued_key(url: str) -> str:
    """Return the key under which the page's last enqueue time is stored."""
    return "page:enqueued:" + _url_hash(url)


def article_enqueued_key(url: str) -> str:
    """Return the key under which the live article's last enqueue time is stored."""
    return "article:enqueued:" + _url_hash(url)


def _url_hash(url: str) -> str:
    trimmed = url.strip(JS_WHITESPACE)
    try:
        data = trimmed.encode()
    except UnicodeEncodeError:
        # Node.js encodes half a surrogate pair as U+FFFD, so do the same to get the same hash.
        data = trimmed.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
    return sha256(data).hexdigest()
