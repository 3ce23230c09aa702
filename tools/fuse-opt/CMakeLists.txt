add_fuse_tool(fuse-opt fuse-opt.cpp LINK_LIBS FuseExecution)
