add_fuse_library(FusePipelines
  GraphFunctions.cpp
  Pipelines.cpp
  Registration.cpp

  LINK_LIBS
  FuseCodegen
  FuseConversion
  FuseDNNLTransforms
  FuseFrontend
  FuseGraphTransforms
  FusePartition
  FuseTensorTransforms
  )
