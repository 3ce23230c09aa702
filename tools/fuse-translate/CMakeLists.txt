add_fuse_tool(fuse-translate fuse-translate.cpp LINK_LIBS FuseExecution FuseTargetC)
