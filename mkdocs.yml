site_name: cgboost
theme:
  name: readthedocs
exclude_docs: |
  live_docstrings.py
  __pycache__
validation:
  anchors: warn

nav:
  - index.md
  - Guide:
      - tutorial.md
      - input.md
      - defaults.md
      - review.md
      - derived-features.md
      - explanations.md
      - intervals.md
      - forecasting.md
      - training.md
      - losses.md
      - rating-tables.md
      - ranking.md
      - survival.md
      - prediction.md
      - model-files.md
      - export.md
      - dask.md
      - scikit-learn.md
      - tools.md
  - Reference:
      - parameters.md
      - api.md
      - file-format.md
      - performance.md
  - Design:
      - algorithm.md
      - split-search.md
      - development.md

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-mml-chtml.js

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false # the compiled modules are no part of the API
            extensions: [docs/live_docstrings.py]
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false # a dataclass's are spread over its bases
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_source: false
