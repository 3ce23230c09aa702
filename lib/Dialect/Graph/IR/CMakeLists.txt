add_fuse_library(FuseGraphDialect
  Canonicalize.cpp
  ConstantData.cpp
  DequantizeBlocks.cpp
  Evaluate.cpp
  Fold.cpp
  GraphDialect.cpp
  InferTypes.cpp
  ShapeRules.cpp
  Updates.cpp
  Windows.cpp

  LINK_LIBS
  FuseSizes
  )
