add_fuse_library(FuseSupport
  Extent.cpp
  Limits.cpp
  Manifest.cpp
  Provenance.cpp
  Text.cpp
  )
