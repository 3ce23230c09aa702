# With FUSE_SANITIZE, everything is built with ASan, UBSan and the assertions in
# LLVM's headers. scripts/test-sanitizers and scripts/fuzz use such a build.

option(FUSE_SANITIZE "Build with sanitizers, and build the fuzzer" OFF)

if(NOT FUSE_SANITIZE)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "FUSE_SANITIZE needs Clang.")
endif()

# Python and mlir-opt must preload the runtime, so it is the shared one.
execute_process(
  COMMAND ${CMAKE_CXX_COMPILER}
    -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE FUSE_SANITIZER_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT EXISTS ${FUSE_SANITIZER_RUNTIME})
  message(FATAL_ERROR "FUSE_SANITIZE needs compiler-rt's ${FUSE_SANITIZER_RUNTIME}.")
endif()
cmake_path(GET FUSE_SANITIZER_RUNTIME PARENT_PATH runtime_folder)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/sanitizer-runtime.txt
  CONTENT ${FUSE_SANITIZER_RUNTIME})

# The check of a function's type reads a prefix that generated code lacks.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=function
  -fno-sanitize-recover=all)
set(FUSE_SANITIZER_LINK_FLAGS
  ${sanitizers} -shared-libsan -Wl,-rpath,${runtime_folder})
add_compile_options(${sanitizers} -gline-tables-only -UNDEBUG)
add_link_options(${FUSE_SANITIZER_LINK_FLAGS})
