add_mlir_pdll_library(FuseKernelRulesIncGen FuseKernels.pdll FuseKernels.h.inc)

add_fuse_library(FuseTensorTransforms
  FuseKernels.cpp
  Join.cpp
  JoinAttention.cpp
  JoinEpilogue.cpp
  JoinLimits.cpp
  JoinPrologue.cpp

  LINK_LIBS
  FuseTensorDialect
  )
add_dependencies(FuseTensorTransforms FuseKernelRulesIncGen)
target_include_directories(FuseTensorTransforms SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR})
