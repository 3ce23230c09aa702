add_subdirectory(DNNL)
add_subdirectory(Graph)
add_subdirectory(Tensor)
