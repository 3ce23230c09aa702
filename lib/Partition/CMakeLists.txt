add_fuse_library(FusePartition
  AssignBackends.cpp
  Backend.cpp
  Cost.cpp
  LowerLibraryCalls.cpp
  LowerRegions.cpp
  OutlineRegions.cpp
  Split.cpp
  Tuning.cpp

  LINK_LIBS
  FuseExecDialect
  FuseTargetCPU
  FuseTensorDialect
  )
