add_subdirectory(fuse-opt)
