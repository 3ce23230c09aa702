add_subdirectory(Graph)
add_subdirectory(Tensor)
