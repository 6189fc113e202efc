"""Gives MkDocs the manual's pages and menu. mkdocs.yml names this file.

The site has the layout of the repository, with the README at its root and the other pages under docs/, so
every link works unchanged on the site and in a repository browser.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parent.parent
_PAGE = re.compile(r"^[|-] *\[(.+?)\]\(([^)#]+\.md)\)", re.MULTILINE)
_SOURCE_LINK = re.compile(r"\]\(((?:\.\./)?((?:l0py|spirv|tests|tools)/[\w./-]+\.\w+))\)")


def on_config(config: MkDocsConfig) -> None:
    """Read the menu from the README's section "Manual".

    Each `###` heading there is a group. Each table row or list item that starts with a link is a page.
    """

    def pages(text: str) -> list[dict[str, str]]:
        return [{title: path} for title, path in _PAGE.findall(text)]

    manual = (ROOT / "README.md").read_text(encoding="utf-8").partition("\n## Manual\n")[2]
    ungrouped, *groups = manual.partition("\n## ")[0].split("\n### ")
    config.nav = [
        {"Home": "README.md"},
        *pages(ungrouped),
        *({group.partition("\n")[0]: pages(group)} for group in groups),
    ]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Move the files of docs/ down into that folder, and add the root's pages and the linked source files."""
    paths = [f"docs/{file.src_uri}" for file in files if file.src_dir == config.docs_dir]
    paths += sorted(path.name for path in ROOT.glob("*.md"))
    manual = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    linked = {
        source
        for file in manual
        if file.is_documentation_page()
        for _, source in _SOURCE_LINK.findall(file.content_string)
    }
    listings = [_listing(source, config) for source in sorted(linked) if (ROOT / source).is_file()]
    return Files([*manual, *listings, *(file for file in files if file.src_dir != config.docs_dir)])


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point each link to a source file at the page that lists it."""
    return _SOURCE_LINK.sub(r"](\1.md)", markdown)


def _listing(source: str, config: MkDocsConfig) -> File:
    """A page that shows a source file, which a browser would otherwise offer to download."""
    language = Path(source).suffix[1:].replace("cl", "c")
    code = (ROOT / source).read_text(encoding="utf-8")
    text = f"---\nsearch: {{exclude: true}}\n---\n# `{source}`\n\n````{language}\n{code}````\n"
    return File.generated(config, f"{source}.md", content=text, inclusion=InclusionLevel.NOT_IN_NAV)
