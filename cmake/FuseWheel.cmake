# With FUSE_WHEEL, which scripts/wheel sets, libFuse.so holds the one copy of
# LLVM, MLIR and the tools' code, and the installed tree has what PDLL needs.

option(FUSE_WHEEL "Build for a machine that has no LLVM or MLIR" OFF)

if(NOT FUSE_WHEEL)
  return()
endif()
if(FUSE_INCLUDE_TESTS OR NOT LLVM_USE_LINKER STREQUAL "lld")
  message(FATAL_ERROR "FUSE_WHEEL needs LLVM_USE_LINKER=lld and FUSE_INCLUDE_TESTS=OFF.")
endif()

set(CMAKE_INSTALL_RPATH_USE_LINK_PATH OFF)

# By file, because Debian's targets for MLIR's archives link the shared LLVM.
# lld takes the members that it needs, in any order.
get_property(components GLOBAL PROPERTY MLIR_ALL_LIBS)
list(APPEND components MLIROptLib MLIRLspServerLib MLIRLspServerSupportLib
  ${LLVM_AVAILABLE_LIBS})
list(REMOVE_DUPLICATES components)
list(FILTER components INCLUDE REGEX "^(LLVM|MLIR)")
set(FUSE_MLIR_ARCHIVES)
foreach(component ${components})
  if(TARGET ${component})
    get_target_property(type ${component} TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
      list(APPEND FUSE_MLIR_ARCHIVES $<TARGET_FILE:${component}>)
    endif()
  endif()
endforeach()

function(link_mlir_statically target)
  target_link_libraries(${target} PRIVATE ${FUSE_MLIR_ARCHIVES} z -l:libzstd.so.1)
  target_link_options(${target} PRIVATE
    LINKER:--gc-sections,-z,defs,-z,pack-relative-relocs)
endfunction()

# Puts a tool's code in libFuse.so, and makes a program that only calls it.
function(add_fuse_launcher name)
  cmake_parse_arguments(ARG "" "" "LINK_LIBS" ${ARGN})
  string(REGEX REPLACE "^fuse" "fuseTool" entry ${name})
  string(MAKE_C_IDENTIFIER ${entry} entry)

  add_library(${name}-code OBJECT ${ARG_UNPARSED_ARGUMENTS})
  configure_fuse_target(${name}-code)
  target_compile_definitions(${name}-code PRIVATE main=${entry})
  target_link_libraries(${name}-code PRIVATE ${ARG_LINK_LIBS})
  target_sources(FuseCAPI PRIVATE $<TARGET_OBJECTS:${name}-code>)
  target_link_libraries(FuseCAPI PRIVATE ${ARG_LINK_LIBS})
  set_target_properties(FuseCAPI PROPERTIES INTERFACE_LINK_LIBRARIES "")

  add_executable(${name} ${PROJECT_SOURCE_DIR}/tools/Launcher.cpp)
  target_compile_definitions(${name} PRIVATE FUSE_TOOL_MAIN=${entry})
  target_link_libraries(${name} PRIVATE FuseCAPI)
  install_fuse_target(${name} Runtime)
endfunction()

# MLIR has no library with the PDLL parser.
set(FUSE_PDLL_TOOL ../libexec/mlir-pdll)
install(PROGRAMS ${LLVM_TOOLS_BINARY_DIR}/mlir-pdll DESTINATION libexec COMPONENT Runtime)
list(GET MLIR_INCLUDE_DIRS 0 folder)
install(DIRECTORY ${folder}/mlir DESTINATION include COMPONENT Runtime
  FILES_MATCHING REGEX "\\.(td|pdll)$")
