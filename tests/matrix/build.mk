# MATRIX=torch-2.1 runs that row, and MATRIX=python every row whose name starts that way.
.PHONY: test-matrix
test-matrix:
	@scripts/setup test $(CACHE)
	@scripts/setup build $(CACHE) $(TOOLKIT)
	@$(MAKE) all
	@GPUWATCH_TEST_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/matrix/run.py $(CACHE) $(MATRIX)
