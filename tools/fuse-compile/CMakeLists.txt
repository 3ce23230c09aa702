add_fuse_tool(fuse-compile fuse-compile.cpp LINK_LIBS FuseDeploy)
