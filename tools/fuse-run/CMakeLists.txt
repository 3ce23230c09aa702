add_fuse_tool(fuse-run fuse-run.cpp Inputs.cpp LINK_LIBS FuseDeploy)
