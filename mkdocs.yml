site_name: hdstats
site_description: Penalized linear, generalized linear and mixed models
use_directory_urls: false  # so that the built pages open from disk

theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from another site

nav:
  - Home: index.md
  - Tutorials:
      - Repeated clinical visits: tutorials/clinical.md
      - Gene expression: tutorials/expression.md
      - False discovery rates: tutorials/fdr.md
      - Coming from other packages: coming-from.md
  - Guide:
      - Models: models.md
      - Mixed models: mixed.md
      - Formulas: formulas.md
      - Tables and arrays: tables.md
      - Missing values: missing.md
      - Adaptive Bayesian SLOPE: abslope.md
      - Penalties: penalties.md
      - Robust losses: robust.md
      - Tuning: tuning.md
      - Results: results.md
      - Inference: inference.md
      - Randomized treatments: randomized.md
      - Discoveries: discoveries.md
      - How adjusted tests work: adjusted-tests.md
      - Planning a study: planning.md
      - Beyond regression: beyond-regression.md
      - Diagnostics: diagnostics.md
      - Plots: plots.md
      - Mixtures: mixtures.md
      - Large data: large-data.md
      - scikit-learn: sklearn.md
      - Data sets and simulations: data.md
  - Reference:
      - API: api.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Calibration: calibration.md
      - Calibration of other methods: calibration-methods.md
      - Published results: reproduction.md
  - Contributing:
      - Architecture: architecture.md
      - Adding a penalty: adding-a-penalty.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false  # shared keywords arrive through **data_options
              warn_missing_types: false
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
