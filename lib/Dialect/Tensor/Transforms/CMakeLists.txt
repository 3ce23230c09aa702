add_mlir_pdll_library(FuseKernelRulesIncGen FuseKernels.pdll FuseKernels.h.inc)
add_mlir_pdll_library(FuseRangeRulesIncGen FuseRanges.pdll FuseRanges.h.inc)

add_fuse_library(FuseTensorTransforms
  BuiltinRules.cpp
  Constraints.cpp
  CopySharedResults.cpp
  ExplainAttention.cpp
  ExplainLimits.cpp
  FuseKernels.cpp
  FuseRanges.cpp
  Join.cpp
  JoinAttention.cpp
  JoinEpilogue.cpp
  JoinLimits.cpp
  JoinPairs.cpp
  JoinPrologue.cpp
  KernelRule.cpp
  Padding/Masks.cpp
  Padding/Pack.cpp
  Padding/Plan.cpp
  Padding/SelfAttention.cpp
  Padding/SkipPadding.cpp
  Padding/Spans.cpp
  Padding/Tokens.cpp
  UserRules.cpp

  LINK_LIBS
  FuseDialect
  FuseTensorDialect
  )
add_dependencies(FuseTensorTransforms FuseKernelRulesIncGen FuseRangeRulesIncGen)
target_include_directories(FuseTensorTransforms SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR})
