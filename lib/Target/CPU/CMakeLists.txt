add_fuse_library(FuseTargetCPU
  Target.cpp
  )
