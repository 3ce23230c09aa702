add_fuse_library(FuseSupport
  Extent.cpp
  Limits.cpp
  LinalgLoops.cpp
  Manifest.cpp
  Provenance.cpp
  Text.cpp
  )
