add_fuse_tool(fuse-lsp-server fuse-lsp-server.cpp LINK_LIBS FuseDNNLTransforms FusePipelines)
