add_fuse_library(FuseDNNLTransforms
  Backend.cpp
  Lowering.cpp
  Match.cpp

  LINK_LIBS
  FuseDNNLDialect
  FusePartition
  FuseRuntimeDNNL
  )
