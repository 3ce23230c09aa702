add_fuse_library(FuseExecDialect
  Bufferization.cpp
  Bytecode.cpp
  ExecAttributes.cpp
  ExecOps.cpp
  Functions.cpp
  )
