site_name: jkm
site_description: Kernel multivariate analysis in JAX

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]

nav:
  - index.md
  - Guide:
      - methods.md
      - kernels.md
      - tests.md
      - plots.md
      - Transformations: transformations.md
      - accuracy.md
      - large-data.md
  - Topics:
      - svm.md
      - spline.md
      - operators.md
      - structured.md
  - Other packages:
      - estimators.md
      - migrating.md
  - Measurements:
      - benchmarks.md
      - experiments.md
  - architecture.md
  - reference.md

exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/docstrings.py]
            # These are public to the library's other layers, and of no use to a caller.
            filters:
              - "!^_"
              - "!^(of|padded|placed|read|unchecked|values)$"
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
