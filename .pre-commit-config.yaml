# The checks of `make lint`, from .venv/, so that their versions are pinned in one place.
# Turn them on with: make env && .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        language: system
        entry: .venv/bin/ruff check --fix --force-exclude
        types_or: [python, pyi, jupyter]
      - id: ruff-format
        name: ruff format
        language: system
        entry: .venv/bin/ruff format --force-exclude
        types_or: [python, pyi, jupyter]
      - id: notebooks
        name: the notebooks' shape
        language: system
        entry: .venv/bin/python -m tools.lint_notebooks
        files: ^notebooks/.*\.ipynb$
      - id: mypy
        name: mypy
        language: system
        entry: .venv/bin/mypy
        files: ^(cookbook|tools)/.*\.pyi?$
        pass_filenames: false
      - id: imports
        name: imports point one way
        language: system
        entry: .venv/bin/lint-imports
        files: ^cookbook/.*\.py$
        pass_filenames: false
