TEST_PRODUCTS += $(BUILD)/tests/hook_loop.so
$(BUILD)/tests/hook_loop.so: tests/bench/hook_loop.cc
	$(call say,CXX)
	@$(CXX) $(BASE_FLAGS) -O2 -shared -fPIC -o $@ $< -pthread -ldl
