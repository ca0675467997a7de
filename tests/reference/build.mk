# The whole comparison with an H100. REFERENCE=operators, models or verdicts runs one part.
.PHONY: test-reference
test-reference: libraries-environment
	@$(MAKE) all
	@GPUWATCH_TEST_BUILD=$(abspath $(BUILD)) $(LIBRARIES_PYTHON) tests/reference/compare.py $(REFERENCE)
