CALL_TRACER := $(BUILD)/tests/libcall_tracer.so
TEST_PRODUCTS += $(CALL_TRACER)

# A thousand one-line functions, which gain nothing from the optimiser.
$(OBJ)/tests/hardware/programs/call_tracer.o: PART_FLAGS := -fPIC -fno-exceptions -O0
$(CALL_TRACER): $(OBJ)/tests/hardware/programs/call_tracer.o
	$(call say,LINK)
	@$(CXX) -shared $(LDFLAGS) -o $@ $^ -Wl,--as-needed -ldl -pthread
