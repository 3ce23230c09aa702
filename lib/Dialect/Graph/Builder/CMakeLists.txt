add_fuse_library(FuseGraphBuilder
  GraphBuilder.cpp

  LINK_LIBS
  FuseGraphDialect
  FuseSizes
  )
