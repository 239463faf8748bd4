PYTHON ?= python3

.PHONY: demo test lint gpu install

demo test lint gpu install:
	$(PYTHON) dev.py $@
