# What pip's build reads before project(): it chooses the compiler, and names
# every missing system package at once. pyproject.toml passes it.

set(missing "")

# require(PACKAGE PROGRAM name), or require(PACKAGE arguments of find_file...)
function(require package)
  if(ARGV1 STREQUAL "PROGRAM")
    find_program(path ${ARGV2} NO_CACHE)
  else()
    # The system's prefixes are not known yet.
    find_file(path ${ARGN} PATHS /usr/local/include /usr/include NO_CACHE)
  endif()
  if(NOT path)
    set(missing ${missing} ${package} PARENT_SCOPE)
  endif()
endfunction()

if(NOT FUSE_USE_OWN_COMPILER AND NOT CMAKE_CXX_COMPILER)
  require(clang-22 PROGRAM clang++-22)
  require(lld-22 PROGRAM ld.lld-22)
  set(CMAKE_C_COMPILER clang-22)
  set(CMAKE_CXX_COMPILER clang++-22)
  set(LLVM_USE_LINKER lld CACHE STRING "The linker")
endif()

if(NOT MLIR_DIR AND "$ENV{MLIR_DIR}" STREQUAL "")
  set(llvm HINTS /usr/lib/llvm-22 ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH)
  require(libmlir-22-dev lib/cmake/mlir/MLIRConfig.cmake ${llvm})
  require(llvm-22-dev lib/cmake/llvm/LLVMConfig.cmake ${llvm})
  require(mlir-22-tools bin/mlir-pdll ${llvm})
endif()
if(NOT ONNX_DIR AND NOT ONNX_ROOT)
  require(libonnx-dev onnx/onnx_pb.h)
endif()
if(NOT Protobuf_ROOT)
  require(libprotobuf-dev google/protobuf/message.h)
endif()
require(libxxhash-dev xxhash.h HINTS ${FUSE_XXHASH_INCLUDE_DIR} ENV CMAKE_INCLUDE_PATH)

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Building Fuse needs system packages that are missing. On Debian, run:\n"
                      "  apt-get install ${missing}\n"
                      "With your own MLIR 22 or compiler, set MLIR_DIR, or CC and CXX.")
endif()
