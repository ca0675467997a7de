TESTS := $(BUILD)/tests
DRIVER := $(SIMGPU_FOLDER)/libcuda.so.1
RUNTIME := $(SIMGPU_FOLDER)/libcudart.so.13

# Arguments: the output, the source, its flags, and the libraries that it links. Those give only
# their sonames, so on hardware the same binary finds NVIDIA's.
define test_program
TEST_PRODUCTS += $(TESTS)/$(1)
$(TESTS)/$(1): tests/programs/$(2) $(4)
	$$(call say,CXX)
	@$$(CXX) $$(BASE_FLAGS) -g -o $$@ $$^ $(3) -pthread -ldl
endef
comma := ,
PLUGIN := -shared -fPIC

$(eval $(call test_program,known_sizes_direct,known_sizes.cc,-O2,$(DRIVER)))
$(eval $(call test_program,known_sizes_dlsym,known_sizes.cc,-O0 -DROUTE_DLSYM))
$(eval $(call test_program,known_sizes_resolver,known_sizes.cc,-O1 -no-pie -DROUTE_RESOLVER))
$(eval $(call test_program,runtime_sizes,runtime_sizes.cc,-O2,$(RUNTIME)))
$(eval $(call test_program,static_sleep,static_sleep.cc,-static))
$(eval $(call test_program,many_tensors,many_tensors.cc,-O0,$(DRIVER)))
$(eval $(call test_program,endless_tensors,endless_tensors.cc,-O0,$(DRIVER)))
$(eval $(call test_program,retrying_pool.so,retrying_pool.cc,$(PLUGIN)))
$(eval $(call test_program,native_leaks,native_leaks.cc,-O1,$(RUNTIME)))

$(foreach n,11 12,\
  $(eval $(call test_program,libcudart.so.$(n),versioned_runtime.cc,$(PLUGIN) -DRELEASE=$(n) \
    -Wl$(comma)-soname$(comma)libcudart.so.$(n)$(comma)--default-symver))\
  $(eval $(call test_program,runtime_user_$(n).so,runtime_user.cc,$(PLUGIN) \
    -Wl$(comma)-rpath$(comma)'$$$$ORIGIN',$(TESTS)/libcudart.so.$(n))))

BESIDE := -Wl$(comma)--enable-new-dtags$(comma)--no-as-needed$(comma)-rpath$(comma)'$$ORIGIN'
$(eval $(call test_program,fills,fills.cc,-O1,$(DRIVER)))
$(eval $(call test_program,hazards,hazards.cc,-O1,$(DRIVER)))
$(eval $(call test_program,hazard_plugin.so,hazard_plugin.cc,$(PLUGIN) $$(BESIDE) -L$(TESTS) -l:runtime_user_11.so))
$(TESTS)/hazard_plugin.so: | $(TESTS)/runtime_user_11.so
$(eval $(call test_program,libearly_and_late.so,early_and_late.cc,$(PLUGIN),$(DRIVER)))
$(eval $(call test_program,early_and_late,early_and_late.cc,-DMAIN $$(BESIDE) -L$(TESTS) -learly_and_late \
  -Wl$(comma)-rpath-link$(comma)$(SIMGPU_FOLDER)))
$(TESTS)/early_and_late: | $(TESTS)/libearly_and_late.so
$(eval $(call test_program,second_hook.so,second_hook.cc,$(PLUGIN) -Wl$(comma)-Bsymbolic))

# The machine with the GPU may lack these. Both halves look here first.
TEST_PRODUCTS += $(addprefix $(BUILD)/gpuwatch-libs/,libunwind.so.8 libdw.so.1 libelf.so.1)
$(BUILD)/gpuwatch-libs/%:
	$(call say,COPY)
	@cp -L $$($(CC) -print-file-name=$*) $@
