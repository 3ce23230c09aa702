add_fuse_library(FuseSupport
  Limits.cpp
  LinalgLoops.cpp
  Manifest.cpp
  OutputFiles.cpp
  Provenance.cpp
  Text.cpp
  )
