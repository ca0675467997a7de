SIMGPU_SPY := $(BUILD)/tests/simgpu/libcuda.so.1
TEST_PRODUCTS += $(SIMGPU_SPY)

$(OBJ)/tests/simgpu/programs/spy_driver.o: PART_FLAGS := -fPIC
$(SIMGPU_SPY): $(OBJ)/tests/simgpu/programs/spy_driver.o
	$(call say,LINK)
	@$(CXX) -shared $(LDFLAGS) -o $@ $^ -Wl,-Bsymbolic -ldl
