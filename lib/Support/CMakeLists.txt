set(root ${PROJECT_SOURCE_DIR}/include)
file(GLOB paths RELATIVE ${root}
  ${root}/Fuse/Dialect/*/IR/*.td ${root}/Fuse/Dialect/*/Transforms/*.pdll)
set(definitions "")
foreach(path ${paths})
  file(READ ${root}/${path} text)
  string(APPEND definitions "{\"${path}\", R\"fuse(${text})fuse\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/${path})
endforeach()
if(NOT FUSE_PDLL_TOOL)
  set(FUSE_PDLL_TOOL ${LLVM_TOOLS_BINARY_DIR}/mlir-pdll)
endif()
configure_file(PdllSetup.h.in PdllSetup.h @ONLY)

add_fuse_library(FuseSupport
  ControlFlow.cpp
  Limits.cpp
  LinalgLoops.cpp
  OutputFiles.cpp
  Provenance.cpp
  Refusal.cpp
  RuleFile.cpp
  Simplify.cpp
  Text.cpp
  )
target_include_directories(FuseSupport SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
