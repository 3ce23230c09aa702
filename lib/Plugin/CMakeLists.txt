add_fuse_library(FusePlugin MODULE Plugin.cpp LINK_LIBS FuseDNNLTransforms FusePipelines)
set_target_properties(FusePlugin PROPERTIES PREFIX "")
set_property(GLOBAL APPEND PROPERTY FUSE_TOOLS FusePlugin)
