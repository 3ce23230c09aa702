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

set(root ${PROJECT_SOURCE_DIR}/include)
file(GLOB paths RELATIVE ${root}
  ${root}/Fuse/Dialect/*/IR/*.td ${root}/Fuse/Dialect/*/Transforms/*.pdll)
set(definitions "")
foreach(path ${paths})
  file(READ ${root}/${path} text)
  string(APPEND definitions "{\"${path}\", R\"fuse(${text})fuse\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/${path})
endforeach()
configure_file(PdllSetup.h.in PdllSetup.h @ONLY)

add_fuse_library(FuseGraphTransforms
  Algebra.cpp
  ArrangeConvolutions.cpp
  Bounds.cpp
  DropExcessPrecision.cpp
  Families.cpp
  Indexing.cpp
  Normalize.cpp
  Predicates.cpp
  Quantization.cpp
  Ramp.cpp
  Recompose.cpp
  RegroupGate.cpp
  RegroupNorm.cpp
  ResolveShapes.cpp
  RuleTracker.cpp
  Selections.cpp
  UserRules.cpp

  LINK_LIBS
  FuseGraphDialect
  FuseSizes
  FuseSupport
  )
target_include_directories(FuseGraphTransforms SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR})
