import hashlib

import pytest

from crawl_pipeline import article_enqueued_key, page_enqueued_key

ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"


def test_keys_are_a_prefix_and_the_sha256_of_the_url():
    assert page_enqueued_key("abc") == f"page:enqueued:{ABC}"
    assert article_enqueued_key("abc") == f"article:enqueued:{ABC}"


def test_exactly_what_javascript_trims_is_trimmed():
    trimmed = {n for n in range(0x10000) if page_enqueued_key(f"{chr(n)}abc{chr(n)}").endswith(ABC)}
    assert trimmed == {
        *(9, 10, 11, 12, 13, 32, 0xA0, 0x1680),
        *range(0x2000, 0x200B),
        *(0x2028, 0x2029, 0x202F, 0x205F, 0x3000, 0xFEFF),
    }


@pytest.mark.parametrize(("url", "hashed"), [("Ü/", b"\xc3\x9c/"), ("a\ud800", b"a\xef\xbf\xbd")])
def test_the_hash_is_of_the_bytes_that_node_would_hash(url, hashed):
    assert page_enqueued_key(url).endswith(hashlib.sha256(hashed).hexdigest())
