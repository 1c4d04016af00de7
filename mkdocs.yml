site_name: Latentia
site_description: Models with hidden variables, fitted by Expectation-Maximization
use_directory_urls: false  # so that site/index.html also works as a file

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site

nav:
  - index.md
  - Guides:
      - command-line.md
      - gaussian-mixtures.md
      - search-and-selection.md
      - families.md
      - classifying-and-imputing.md
      - kmeans.md
      - hidden-markov-models.md
      - variational.md
      - uncertainty.md
      - large-data.md
      - plots-and-reports.md
      - engine.md
      - how-em-works.md
  - Moving here:
      - from-scikit-learn.md
      - from-hmmlearn.md
      - from-mclust.md
  - Reference:
      - api.md
      - model-format.md
      - benchmarks.md
      - architecture.md

hooks: [docs/theme/links.py]
exclude_docs: theme/links.py
extra_css: [theme/style.css]

validation:
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true  # the theme has no colours for Pygments
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
