add_fuse_library(FusePipelines
  GraphFunctions.cpp
  Pipelines.cpp
  Registration.cpp
  Stages.cpp

  LINK_LIBS
  FuseCodegen
  FuseConversion
  FuseExecTransforms
  FuseFrontend
  FuseGraphTransforms
  FuseMemRefABI
  FusePartition
  FuseTensorTransforms
  )
