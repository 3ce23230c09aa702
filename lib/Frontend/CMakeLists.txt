add_fuse_library(FuseFrontend
  Formulas.cpp
  GraphEmitter.cpp
  Linalg.cpp
  LinalgWindows.cpp
  LoopNest.cpp
  Passes.cpp
  ScalarOps.cpp
  TensorOps.cpp
  Tosa.cpp

  LINK_LIBS
  FuseGraphDialect
  FuseSupport
  )
