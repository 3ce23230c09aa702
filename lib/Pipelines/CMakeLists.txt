add_fuse_library(FusePipelines
  GraphFunctions.cpp
  Pipelines.cpp
  Registration.cpp
  Stages.cpp

  LINK_LIBS
  FuseCodegen
  FuseConversion
  FuseFrontend
  FuseGraphTransforms
  FusePartition
  FuseTensorTransforms
  )
