.PHONY: test-spill
test-spill: all
	@scripts/setup test $(CACHE)
	@GPUWATCH_TEST_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/spill/corpus.py $(SPILL)
