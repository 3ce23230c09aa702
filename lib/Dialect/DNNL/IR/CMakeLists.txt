add_fuse_library(FuseDNNLDialect
  Bufferization.cpp
  DNNLOps.cpp
  )
