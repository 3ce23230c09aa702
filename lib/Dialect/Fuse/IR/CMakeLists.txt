add_fuse_library(FuseDialect
  FuseDialect.cpp
  Manifest.cpp
  Upgrade.cpp

  LINK_LIBS
  FuseExecDialect
  )
