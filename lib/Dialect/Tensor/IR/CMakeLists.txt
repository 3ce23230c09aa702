add_fuse_library(FuseTensorDialect
  Bufferization.cpp
  Kernel.cpp
  KernelCanonicalization.cpp
  KernelOp.cpp
  LoopAlgebra.cpp
  TensorOps.cpp

  LINK_LIBS
  FuseGraphDialect
  FuseSizes
  FuseSupport
  )
