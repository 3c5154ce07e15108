"""The manual's pages, parsed."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def fences(page, *languages):
    """Code blocks in those languages. "" stands for a block that names none."""
    return [each for each in tokens(page) if each.type == "fence" and each.info.split(" ")[0] in languages]


def spans(page, *kinds):
    return [span for each in tokens(page) for span in each.children or () if span.type in kinds]
