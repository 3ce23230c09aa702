add_fuse_tool(fuse-test-backend NO_INSTALL Partition/Inputs/SecondBackend.cpp
  LINK_LIBS FuseExecution)
# The JIT finds the backend's C functions among the program's symbols.
target_link_options(fuse-test-backend PRIVATE LINKER:--export-dynamic-symbol=sine*)

if(TARGET FuseOneDNN)
  get_target_property(FUSE_ONEDNN_LIBRARY FuseOneDNN IMPORTED_LOCATION)
  add_executable(fuse-test-onednn Runtime/Inputs/dnnl.c)
  target_link_libraries(fuse-test-onednn PRIVATE FuseRuntimeDNNL)
  set_property(GLOBAL APPEND PROPERTY FUSE_TOOLS fuse-test-onednn)
endif()

add_subdirectory(Fuzz)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_file(FUSE_LIT NAMES lit.py lit llvm-lit
  HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_TOOLS_BINARY_DIR}/../build/utils/lit)
find_package(Python3 COMPONENTS Interpreter)

get_property(tools GLOBAL PROPERTY FUSE_TOOLS)
add_custom_target(check-fuse
  COMMAND Python3::Interpreter ${FUSE_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ${tools}
  USES_TERMINAL)
