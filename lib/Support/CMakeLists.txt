add_fuse_library(FuseSupport
  Extent.cpp
  Manifest.cpp
  Provenance.cpp
  )
