SANITIZED := $(BUILD)/sanitized
LIBRARY_SOURCES := $(wildcard interpose/*/*.cc)

# Arguments: a name, the compiler with its flags, and the sources.
define variant
$(1)_OBJECTS := $(patsubst %.cc,$(SANITIZED)/$(1)/%.o,$(3))
$(SANITIZED)/$(1)/%.o: %.cc
	$$(call say,CXX)
	@$(2) $$(BASE_FLAGS) -MMD -MP -c $$< -o $$@
-include $$($(1)_OBJECTS:.o=.d)
endef

# Unoptimised, where no call becomes a tail call by luck.
$(eval $(call variant,debug,$(CXX) -O0 $(LIBRARY_FLAGS),$(LIBRARY_SOURCES)))
$(BUILD)/tests/debug/libgpuwatch.so: $(debug_OBJECTS)
	$(call say,LINK)
	@$(CXX) -o $@ $^ $(LIBRARY_LINK) -static-libstdc++
	@ln -sf ../../gpuwatch ../../gpuwatch-libs $(@D)/

$(eval $(call variant,thread,clang++ -O1 -g1 -fsanitize=thread -fno-exceptions,\
  $(filter-out interpose/hooks/%,$(LIBRARY_SOURCES)) $(wildcard tests/sanitized/*_race.cc)))
$(SANITIZED)/%_race: $(SANITIZED)/thread/tests/sanitized/%_race.o $(filter-out %_race.o,$(thread_OBJECTS))
	$(call say,LINK)
	@clang++ -fsanitize=thread -Wl,--allow-multiple-definition -o $@ $^ -ldl

$(foreach name,debug thread,$(SANITIZED)/$(name)/interpose/census/program.o): $(CENSUS_PROGRAM)

# The reader and all that the text report does with what it read.
FUZZ := clang++ -O0 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
FUZZ_SOURCES := $(wildcard $(addprefix report/,model/*.cc reader/*.cc symbols/*.cc analysis/*.cc devices/*.cc \
  libraries/*.cc advice/*.cc pipeline/*.cc prose/*.cc source/*.cc \
  causes/*.cc causes/*/*.cc formats/text*.cc formats/page.cc)) interpose/capture/places.cc \
  tests/sanitized/fuzz_reader.cc
$(eval $(call variant,fuzz,$(FUZZ) -include-pch $(SANITIZED)/precompiled.pch,$(FUZZ_SOURCES)))
$(fuzz_OBJECTS): $(SANITIZED)/precompiled.pch
$(SANITIZED)/precompiled.pch: report/precompiled.h
	$(call say,CXX)
	@$(FUZZ) $(BASE_FLAGS) -fpch-instantiate-templates -x c++-header $< -o $@
$(SANITIZED)/fuzz_reader: $(fuzz_OBJECTS)
	$(call say,LINK)
	@$(FUZZ) -fsanitize=fuzzer -o $@ $^ $(shell pkg-config --libs absl_strings absl_str_format libdw)

TEST_PRODUCTS += $(BUILD)/tests/debug/libgpuwatch.so
# Not carried to other machines: they are large, and need no GPU.
SANITIZED_PRODUCTS := $(SANITIZED)/tracker_race $(SANITIZED)/spill_race $(SANITIZED)/fuzz_reader
