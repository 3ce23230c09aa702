add_fuse_library(FuseCodegen
  Bufferize.cpp
  ChooseTiles.cpp
  ExpandMath.cpp
  HoistConstants.cpp
  LowerContractions.cpp
  LowerVectors.cpp
  OutlineTasks.cpp
  PlanMemory.cpp
  Scalarize.cpp
  Simplify.cpp
  TileAndFuse.cpp
  Vectorize.cpp

  LINK_LIBS
  FuseTargetCPU
  FuseTensorDialect
  )
