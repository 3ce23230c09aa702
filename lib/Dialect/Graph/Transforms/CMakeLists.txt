foreach(family
    Gelu LayerNorm LogSumExp MultiplyAdd RmsNorm Sigmoid SoftmaxOrder Spelling)
  set(LLVM_TARGET_DEFINITIONS Rules/${family}.td)
  mlir_tablegen(${family}.drr.inc -gen-rewriters
    EXTRA_INCLUDES ${CMAKE_CURRENT_SOURCE_DIR}/Rules)
endforeach()
add_fuse_tablegen_target(FuseGraphDrrIncGen)

foreach(family LayerNorm RmsNorm Softmax)
  add_mlir_pdll_library(FuseGraph${family}IncGen
    Rules/${family}.pdll ${family}.pdll.inc
    EXTRA_INCLUDES ${CMAKE_CURRENT_SOURCE_DIR}/Rules)
  add_dependencies(fuse-headers FuseGraph${family}IncGen)
endforeach()

add_fuse_library(FuseGraphTransforms
  Algebra.cpp
  Appends.cpp
  ArrangeConvolutions.cpp
  BlockSizes.cpp
  Bounds.cpp
  Cuts.cpp
  DropExcessPrecision.cpp
  Families.cpp
  Indexing.cpp
  Leftovers.cpp
  MoveSlices.cpp
  Normalize.cpp
  Predicates.cpp
  Quantization.cpp
  QuantizedAttention.cpp
  Recompose.cpp
  RegroupGate.cpp
  RegroupNorm.cpp
  ResolveShapes.cpp
  Rotations.cpp
  RuleTracker.cpp
  Selections.cpp
  SliceOutputs.cpp
  Statistics.cpp
  StridedIndices.cpp
  TieWeights.cpp
  UserRules.cpp

  LINK_LIBS
  FuseDialect
  FuseGraphDialect
  FuseSizes
  FuseSupport
  )
target_include_directories(FuseGraphTransforms SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR})
