add_fuse_library(FuseTargetC
  Export.cpp
  Statements.cpp

  LINK_LIBS
  FuseCodegen
  FuseExecTransforms
  )
