set(families ${PROJECT_SOURCE_DIR}/lib/Codegen/CPU)
add_fuse_library(FuseTargetCPU
  Target.cpp
  ${families}/AArch64/Family.cpp
  ${families}/Family.cpp
  ${families}/X86/Family.cpp

  LINK_LIBS
  FuseDialect
  )

add_fuse_library(FuseTargetCPUObject
  LongEntries.cpp
  Object.cpp

  LINK_LIBS
  FuseTargetCPU
  )
