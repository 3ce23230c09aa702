add_fuse_library(FuseMemRefABI
  BufferizeCallers.cpp
  GraphCalls.cpp
  GraphFunction.cpp
  GraphRecord.cpp
  HostOps.cpp
  Linker.cpp
  LinkGraphs.cpp
  OutlineGraphs.cpp
  RaiseInPlace.cpp

  LINK_LIBS
  FuseDialect
  FuseFrontend
  FuseGraphDialect
  FuseSupport
  FuseTargetCPU
  )
