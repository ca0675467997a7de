PROGRAM := $(BUILD)/gpuwatch
REPORT_OBJECTS := $(call objects,$(wildcard report/*/*.cc report/*/*/*.cc))
CLI_OBJECTS := $(call objects,$(wildcard tools/cli/*.cc tools/trial/*.cc tools/fit/*.cc tools/fix/*.cc tools/launch/*.cc)) $(LAYER_OBJECTS)
PRODUCTS += $(PROGRAM)

# Static, so that the program runs under whatever LD_LIBRARY_PATH the watched one has.
REPORT_LIBRARIES = $(OBJ)/interpose/capture/places.o $(SIMGPU_LAUNCH_OBJECTS) \
  -static-libstdc++ -static-libgcc -Wl,--start-group,-Bstatic \
  $(filter -labsl% -L%,$(shell pkg-config --libs --static absl_strings absl_str_format)) \
  -Wl,-Bdynamic,--end-group $(shell pkg-config --libs libdw zlib) -ldl -pthread \
  -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/gpuwatch-libs'

# Parsing the standard library again for each file would take most of the build's time.
PRECOMPILED := $(OBJ)/report/precompiled.h
# GCC 12 wrongly finds copies out of bounds in lists of strings.
REPORT_FLAGS := -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread -Wno-restrict -DGPUWATCH_VERSION='"$(VERSION)"'
$(PRECOMPILED).gch: report/precompiled.h
	$(call say,CXX)
	@cp $< $(PRECOMPILED)
	@$(CXX) $(BASE_FLAGS) $(CXXFLAGS) $(REPORT_FLAGS) -x c++-header $< -o $@
$(REPORT_OBJECTS) $(CLI_OBJECTS): $(PRECOMPILED).gch
$(REPORT_OBJECTS) $(CLI_OBJECTS): private PART_FLAGS := $(REPORT_FLAGS) -include $(PRECOMPILED)
# CLI11 takes long to optimise. The linker keeps the first copy of each template that it meets, so
# this object comes last, or the whole program would use its slow strings and vectors.
MAIN_OBJECT := $(OBJ)/tools/cli/main.o
$(MAIN_OBJECT): private PART_FLAGS := $(REPORT_FLAGS) -O0

# The HTML page's files are embedded by the assembler. D3 is the folder of d3.min.js, version 3.5.
D3 ?= /usr/share/javascript/d3
$(OBJ)/report/formats/html/assets.o: $(D3)/d3.min.js $(wildcard report/formats/html/page/*)
$(OBJ)/report/formats/html/assets.o: private PART_FLAGS := -Wa,-I$(D3)
$(D3)/d3.min.js:
	$(error $@ is missing: install libjs-d3, or set D3 to the folder of d3 3.5)

# Static too, except in the wheel, which bundles its own.
CURSES_LIBRARIES := -Wl,-Bstatic $(filter-out -ldl,$(shell pkg-config --libs --static ncursesw)) -Wl,-Bdynamic

$(PROGRAM): $(CLI_OBJECTS) $(REPORT_OBJECTS) $(OBJ)/interpose/capture/places.o $(SIMGPU_LAUNCH_OBJECTS)
	$(call say,LINK)
	@$(CXX) $(LDFLAGS) -o $@ $(filter-out $(MAIN_OBJECT),$(CLI_OBJECTS) $(REPORT_OBJECTS)) $(MAIN_OBJECT) $(CURSES_LIBRARIES) $(REPORT_LIBRARIES)

# Runs our Python code in a simulated run. It is installed with the simulated GPU.
TRIAL_PROGRAM := $(wildcard tools/trial/inside/*.py tools/trial/inside/*/*.py)
TRIAL_LIBRARY := $(SIMGPU_FOLDER)/libgpuwatchtrial.so
SIMGPU_LIBRARIES += $(TRIAL_LIBRARY)
PRODUCTS += $(TRIAL_LIBRARY)
$(OBJ)/tools/trial/preload/start.o: $(TRIAL_PROGRAM)
$(OBJ)/tools/trial/preload/start.o: private PART_FLAGS := $(SIMGPU_FLAGS) \
  -DPROGRAM_FILES='"$(TRIAL_PROGRAM:tools/trial/inside/%.py=%)"'
$(TRIAL_LIBRARY): $(OBJ)/tools/trial/preload/start.o
	$(call say,LINK)
	@$(CXX) -shared $(LDFLAGS) -o $@ $^ -Wl,-z,defs,--as-needed -ldl
