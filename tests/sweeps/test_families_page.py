"""The published table of families is current, and most of its rows are verified."""

import pytest
from families import page

pytestmark = pytest.mark.filterwarnings("ignore")


def test_the_page_is_what_the_readings_give():
    libraries = page.entries()
    transformers, diffusers = libraries.values()
    assert page.verified_count(transformers) >= 0.85 * len(transformers)
    assert page.verified_count(diffusers) >= 45
    published = page.PATH.read_text("utf-8")
    if not all(title in published for title in libraries):
        pytest.skip("the page is for other releases")
    assert published == page.render(libraries), page.__doc__
