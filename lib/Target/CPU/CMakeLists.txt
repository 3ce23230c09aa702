add_fuse_library(FuseTargetCPU
  Target.cpp

  LINK_LIBS
  FuseDialect
  )

add_fuse_library(FuseTargetCPUObject
  LongEntries.cpp
  Object.cpp

  LINK_LIBS
  FuseTargetCPU
  )
