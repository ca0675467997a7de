DEMO := $(BUILD)/demo/leak

# Linked against the simulated driver for its soname only: where there is a real one, that is used.
$(DEMO): tools/demo/leak.cc $(SIMGPU_FOLDER)/libcuda.so.1
	$(call say,CXX)
	@$(CXX) $(BASE_FLAGS) -g -O0 -o $@ $^
