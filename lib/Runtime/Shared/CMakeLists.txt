# The whole runtime as libFuseRuntime.so, which a JIT such as mlir-runner loads.
add_library(FuseRuntimeShared SHARED
  $<TARGET_OBJECTS:FuseRuntime> $<TARGET_OBJECTS:FuseRuntimeDNNL>)
set_target_properties(FuseRuntimeShared PROPERTIES
  OUTPUT_NAME FuseRuntime
  LINKER_LANGUAGE C)
target_link_libraries(FuseRuntimeShared PRIVATE
  FuseRuntimeDNNL $<TARGET_NAME_IF_EXISTS:FuseOneDNN>)
# libgomp's idle threads would crash if it left with this library.
target_link_options(FuseRuntimeShared PRIVATE LINKER:-z,nodelete)
install_fuse_target(FuseRuntimeShared Runtime)
set_property(GLOBAL APPEND PROPERTY FUSE_TOOLS FuseRuntimeShared)
