configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_file(FUSE_LIT NAMES lit.py lit llvm-lit
  HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_TOOLS_BINARY_DIR}/../build/utils/lit)
find_package(Python3 COMPONENTS Interpreter)

get_property(tools GLOBAL PROPERTY FUSE_TOOLS)
add_custom_target(check-fuse
  COMMAND Python3::Interpreter ${FUSE_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ${tools}
  USES_TERMINAL)
