LIBRARY := $(BUILD)/libgpuwatch.so
LIBRARY_OBJECTS := $(call objects,$(wildcard interpose/*/*.cc))
PRODUCTS += $(LIBRARY)

# libc declares some arguments non-null that programs do pass as null, and expect an error for.
$(LIBRARY_OBJECTS): PART_FLAGS := -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti \
  -fno-threadsafe-statics -ftls-model=initial-exec -fasynchronous-unwind-tables \
  -fno-delete-null-pointer-checks

# Linked as C, so that any use of libstdc++ is an error. Bound at load, because lazy binding takes
# kilobytes of stack and the loader's lock inside a hook.
$(LIBRARY): $(LIBRARY_OBJECTS) interpose/exports.map
	$(call say,LINK)
	@$(CC) -shared $(LDFLAGS) -o $@ $(LIBRARY_OBJECTS) -static-libgcc -pthread -ldl \
	  -Wl,-soname,libgpuwatch.so,--version-script=interpose/exports.map,-z,defs,-z,now,-z,nodelete \
	  -Wl,--as-needed,-rpath,'$$ORIGIN/gpuwatch-libs'
