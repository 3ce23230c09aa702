add_fuse_library(FuseDNNLTransforms
  Backend.cpp
  Elements.cpp
  Lowering.cpp
  Match.cpp

  LINK_LIBS
  FuseDNNLDialect
  FusePartition
  FuseRuntimeDNNL
  )
