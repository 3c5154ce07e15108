"""docs/README.md lists every page of the manual once, under one of four headings."""

import re

from tests.docs.pages import PAGES, ROOT

INDEX = ROOT / "docs/README.md"


def test_the_index_lists_every_page_in_one_group():
    _introduction, *sections = INDEX.read_text("utf-8").split("\n## ")
    assert [each.partition("\n")[0] for each in sections] == [
        "Tutorial",
        "How-to",
        "Reference",
        "Explanation",
    ]
    listed = re.findall(r"(?m)^\| \[.+?\]\(([\w-]+\.md)\) \| \w", "\n".join(sections))
    pages = [page.name for page in PAGES if page.parent == INDEX.parent and page != INDEX]
    assert sorted(listed) == sorted(pages), "Give each page one row in docs/README.md."
