# A compiler of its own that embeds Fuse: an installed one, or with
# -DFUSE_SOURCE=PATH a checkout.

cmake_minimum_required(VERSION 3.21)
project(Toy LANGUAGES C CXX)

find_package(MLIR REQUIRED CONFIG)
if(FUSE_SOURCE)
  add_subdirectory(${FUSE_SOURCE} fuse EXCLUDE_FROM_ALL)
else()
  find_package(Fuse 0.1 REQUIRED)
endif()

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

set(definitions EXTRA_INCLUDES ${MLIR_INCLUDE_DIRS} ${FUSE_INCLUDE_DIRS})
set(LLVM_TARGET_DEFINITIONS Toy.td)
mlir_tablegen(ToyDialect.h.inc -gen-dialect-decls -dialect=toy ${definitions})
mlir_tablegen(ToyDialect.cpp.inc -gen-dialect-defs -dialect=toy ${definitions})
mlir_tablegen(ToyOps.h.inc -gen-op-decls ${definitions})
mlir_tablegen(ToyOps.cpp.inc -gen-op-defs ${definitions})
set(LLVM_TARGET_DEFINITIONS ToyToGraph.td)
mlir_tablegen(ToyToGraph.inc -gen-rewriters ${definitions})
add_public_tablegen_target(ToyIncGen)

add_executable(toy-opt toy-opt.cpp)
add_dependencies(toy-opt ToyIncGen)
target_include_directories(toy-opt SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(toy-opt PRIVATE Fuse::Pipelines)
