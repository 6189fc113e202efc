# `make site` builds this. The pages and the menu come from tools/mkdocs_hooks.py.
site_name: l0py
site_description: Intel's Level Zero for Python
site_dir: build/site
use_directory_urls: false
hooks: [tools/mkdocs_hooks.py]
watch: [README.md]

strict: true
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  font: false  # The theme's own fonts would be fetched from the network.
  icon: {logo: material/chip}
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

extra_css: [docs/site.css]

plugins:
  # Splitting at dots and brackets lets a search for `load_module` find `ctx.load_module(path)`.
  - search: {separator: '[\s\-.,:=()\[\]]+'}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that repository browsers give, so that one link works in both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
