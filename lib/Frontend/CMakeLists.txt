add_fuse_library(FuseFrontend
  Draft.cpp
  Formulas.cpp
  Linalg.cpp
  LinalgWindows.cpp
  LoopNest.cpp
  Passes.cpp
  ScalarOps.cpp
  SimplifySizes.cpp
  SizeReader.cpp
  TensorOps.cpp
  Tosa.cpp

  LINK_LIBS
  FuseGraphBuilder
  FuseSupport
  )
