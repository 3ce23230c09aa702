# The functions that define Fuse's libraries, tools and generated headers.

# TableGen and PDLL take their search paths from these.
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)

if(LLVM_USE_LINKER)
  add_link_options(-fuse-ld=${LLVM_USE_LINKER})
endif()

if(FUSE_WHEEL)
  # Only libFuse.so links them.
  set(FUSE_MLIR_LIBS)
elseif(TARGET MLIR AND TARGET LLVM)
  set(FUSE_MLIR_LIBS MLIR LLVM)
else()
  # An MLIR that was built without its shared library has the components only.
  set(backends ${LLVM_TARGETS_TO_BUILD})
  list(FILTER backends INCLUDE REGEX "^(AArch64|X86)$")
  llvm_map_components_to_libnames(FUSE_MLIR_LIBS
    ${backends} native OrcJIT OrcDebugging Passes TargetParser)
  get_property(mlir_components GLOBAL PROPERTY MLIR_ALL_LIBS)
  list(APPEND FUSE_MLIR_LIBS ${mlir_components} ${MLIR_ALL_LIBS})
endif()

add_custom_target(fuse-headers)

# Makes the preceding mlir_tablegen() calls a target that all code waits for.
macro(add_fuse_tablegen_target name)
  add_public_tablegen_target(${name})
  add_dependencies(fuse-headers ${name})
endmacro()

function(set_fuse_compile_options target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-unused-parameter -fno-exceptions
    -fvisibility-inlines-hidden $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>)
endfunction()

# Parsing MLIR's headers is most of the cost of a source file.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(FusePrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
set_fuse_compile_options(FusePrecompiled)
target_precompile_headers(FusePrecompiled PRIVATE
  <mlir/Dialect/Affine/IR/AffineOps.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Arith/Utils/Utils.h>
  <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Linalg/Transforms/Transforms.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/Matchers.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>
  <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h>)

function(configure_fuse_target target)
  set_fuse_compile_options(${target})
  target_precompile_headers(${target} REUSE_FROM FusePrecompiled)
  add_dependencies(${target} fuse-headers)
endfunction()

# add_fuse_library(name [SHARED|MODULE] sources... [LINK_LIBS libraries...])
function(add_fuse_library name)
  cmake_parse_arguments(ARG "SHARED;MODULE" "" "LINK_LIBS" ${ARGN})
  if(ARG_SHARED)
    set(kind SHARED)
  elseif(ARG_MODULE)
    set(kind MODULE)
  else()
    set(kind STATIC)
  endif()
  add_library(${name} ${kind} ${ARG_UNPARSED_ARGUMENTS})
  # The precompiled header was made without a macro for exports.
  set_target_properties(${name} PROPERTIES DEFINE_SYMBOL "")
  configure_fuse_target(${name})
  target_link_libraries(${name} PUBLIC ${ARG_LINK_LIBS} ${FUSE_MLIR_LIBS})
  if(kind STREQUAL "STATIC")
    install_fuse_mlir_library(${name})
  else()
    install_fuse_target(${name} Runtime)
  endif()
endfunction()

# add_fuse_tool(name [NO_INSTALL] sources... [LINK_LIBS libraries...])
function(add_fuse_tool name)
  if(FUSE_WHEEL)
    add_fuse_launcher(${ARGV})
    return()
  endif()
  cmake_parse_arguments(ARG "NO_INSTALL" "" "LINK_LIBS" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  # The precompiled header was made with -fPIC, and does not load with -fPIE.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
  configure_fuse_target(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK_LIBS} ${FUSE_MLIR_LIBS})
  set_property(GLOBAL APPEND PROPERTY FUSE_TOOLS ${name})
  if(NOT ARG_NO_INSTALL)
    install_fuse_target(${name} Runtime)
  endif()
endfunction()
