# The checks of `make lint`, before each commit. `make hooks` installs them.
# They run the tools in .venv, so they need no network, and their versions are the ones that `make lint` uses.
# The hook that ci-lib offers to other repositories is in .pre-commit-hooks.yaml.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check --force-exclude --fix
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
        require_serial: true
      # The next two check the whole package, since a change to one module can break another.
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(ci_lib/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        files: ^(ci_lib/.*\.py|pyproject\.toml)$
        pass_filenames: false
