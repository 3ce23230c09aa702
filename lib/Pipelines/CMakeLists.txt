add_fuse_library(FusePipelines
  Pipelines.cpp
  Registration.cpp

  LINK_LIBS
  FuseCodegen
  FuseConversion
  FuseDNNLTransforms
  FuseGraphTransforms
  FusePartition
  FuseTensorTransforms
  )
