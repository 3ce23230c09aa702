add_fuse_library(FuseExecTransforms
  HoistConstants.cpp
  KernelVariants.cpp
  Lifetimes.cpp
  OutlineTasks.cpp
  PlanMemory.cpp
  RecordSourceLifetimes.cpp
  RepeatedCopies.cpp

  LINK_LIBS
  FuseDialect
  FuseExecDialect
  FuseSupport
  FuseTensorDialect
  )
