add_fuse_library(FuseExecution
  Compiler.cpp
  LoadedCode.cpp
  Model.cpp
  OutputFiles.cpp
  Report.cpp
  Tensor.cpp
  Verify.cpp
  Weights.cpp

  LINK_LIBS
  FuseGraphDialect
  FusePipelines
  FuseRuntime
  FuseSupport
  FuseTargetCPUObject
  FuseONNXImport
  )
