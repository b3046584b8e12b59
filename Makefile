# Each target makes its own virtual environment under .venv-*/ on first use.
#
#   PYTHON       the interpreter, 3.11 or newer
#   TORCH_INDEX  a package index to take torch from. On Linux, pip's default is a CUDA build of
#                several GB; set this to the CPU index that PyTorch's install guide gives.
#   PYTEST_ARGS  passed to pytest
#
# Some tests need programs that pip cannot install. `make tools` puts them in .tools/, with
# micromamba and npm. Without them those tests are skipped, or fail if GRADFIX_REQUIRE_TOOLS=1.

PYTHON ?= python3
TORCH_INDEX ?=
PYTEST_ARGS ?= -n auto

TORCH := torch==2.13.0
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test tools lint test-install clean

demo: .venv-demo/ready
	@set -e; gradfix="$$PWD/.venv-demo/bin/gradfix"; \
	copy=$$(mktemp -d); trap 'rm -rf "$$copy"' EXIT; \
	cp fixtures/demo/train.py "$$copy"; cd "$$copy"; \
	printf '\n$$ gradfix check train.py\n'; "$$gradfix" check train.py || test $$? -eq 1; \
	printf '\n$$ gradfix apply train.py\n'; "$$gradfix" apply train.py; \
	printf '\n$$ gradfix check train.py\n'; "$$gradfix" check train.py

test: .venv-test/ready
	.venv-test/bin/python -m pytest $(PYTEST_ARGS)

tools:
	.ci/install-tools

lint: .venv-lint/ready
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy --strict src
	.venv-lint/bin/lint-imports --no-cache

test-install:
	PYTHON="$(PYTHON)" .ci/test-install

clean:
	rm -rf .venv-demo .venv-test .venv-lint .tools

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) --editable .
	@touch $@

.venv-lint/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) --editable '.[lint]'
	@touch $@

.venv-test/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(if $(TORCH_INDEX),$(@D)/bin/python $(PIP_INSTALL) --no-deps --index-url '$(TORCH_INDEX)' $(TORCH))
	$(@D)/bin/python $(PIP_INSTALL) $(TORCH) --editable '.[test]'
	@touch $@
