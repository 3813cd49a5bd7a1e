site_name: hdstats
site_description: Selection, adjusted tests and false discovery rates for studies with more genes than patients
use_directory_urls: false  # so that the built pages open from disk

theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from another site

nav:
  - Home: index.md
  - Tutorials:
      - A trial's primary analysis: tutorials/trial.md
      - Repeated clinical visits: tutorials/clinical.md
      - Survival: tutorials/survival.md
      - Gene expression: tutorials/expression.md
      - One model for each gene: tutorials/differential-expression.md
      - False discovery rates: tutorials/fdr.md
  - How to:
      - how-to/plan.md
      - The model:
          - how-to/mixed-model.md
          - how-to/counts.md
          - how-to/cox.md
          - how-to/ordinal.md
          - how-to/multinomial.md
          - how-to/subgroups.md
      - Selection:
          - how-to/choose-penalty.md
          - how-to/choose-lambda.md
          - how-to/whole-terms.md
          - how-to/diagnose.md
      - Tests:
          - how-to/randomized-treatment.md
          - how-to/marginal-means.md
          - how-to/exposure.md
          - how-to/test-selected.md
          - how-to/discoveries.md
          - how-to/featurewise.md
      - Awkward data:
          - how-to/assays.md
          - how-to/missing-values.md
          - how-to/abslope.md
          - how-to/outliers.md
          - how-to/large-data.md
          - how-to/genotypes.md
      - Using a fit:
          - how-to/validate.md
          - how-to/predict.md
          - how-to/save.md
          - how-to/report.md
          - how-to/sklearn.md
      - Beyond regression:
          - how-to/graph.md
          - how-to/portfolio.md
  - Reference:
      - reference/coming-from.md
      - reference/terms.md
      - reference/limits.md
      - Models:
          - reference/models.md
          - reference/families.md
          - reference/mixed-models.md
          - reference/repeated-measures.md
      - Data:
          - reference/formulas.md
          - reference/tables.md
          - reference/assays.md
          - reference/large-data.md
          - reference/genotypes.md
          - reference/data.md
      - Selection:
          - reference/penalties.md
          - reference/rules.md
          - reference/losses.md
          - reference/diagnostics.md
      - Tests:
          - reference/tests.md
          - reference/fdr.md
          - reference/ordinary-tests.md
      - Output:
          - reference/results.md
          - reference/prediction.md
          - reference/paper-tables.md
          - reference/plots.md
          - reference/saved-results.md
          - reference/file-format.md
      - Other estimators:
          - reference/abslope.md
          - reference/mixtures.md
          - reference/beyond-regression.md
          - reference/sklearn.md
      - API: reference/api.md
  - Methods:
      - Algorithms:
          - methods/objective.md
          - methods/paths.md
          - methods/glm.md
          - methods/mixed-models.md
          - methods/repeated-measures.md
          - methods/cox.md
          - methods/ordinal.md
          - methods/multinomial.md
          - methods/criteria.md
          - methods/cross-validation.md
          - methods/prediction.md
          - methods/slope.md
          - methods/adjusted-tests.md
          - methods/sets.md
          - methods/fdr.md
          - methods/featurewise.md
          - methods/imputation.md
          - methods/robust.md
          - methods/abslope.md
          - methods/mixtures.md
          - methods/beyond-regression.md
      - Measurements:
          - methods/benchmarks.md
          - methods/calibration.md
          - methods/calibration-methods.md
          - methods/measured-scale.md
          - methods/measured-outcomes.md
          - methods/measured-sets.md
          - methods/measured-featurewise.md
          - methods/measured-prediction.md
          - methods/measured-gaps.md
          - methods/measured-robust.md
          - methods/measured-abslope.md
          - methods/measured-mixtures.md
          - methods/measured-graphs.md
          - methods/measured-diagnostics.md
          - methods/reproduction.md
  - Contributing:
      - Architecture: contributing/architecture.md
      - The solver: contributing/solver.md
      - Checks: contributing/checks.md
      - Adding a model: contributing/adding-a-model.md
      - Adding a penalty: contributing/adding-a-penalty.md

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
