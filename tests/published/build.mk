# Not a part of `make test`: it is slow, and needs bitsandbytes. PUBLISHED=timm runs some rows.
.PHONY: published
published: libraries-environment
	@$(MAKE) all
	@$(LIBRARIES_PYTHON) tests/published/run.py $(BUILD) $(PUBLISHED)
