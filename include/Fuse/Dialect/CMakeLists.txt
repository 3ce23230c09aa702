add_subdirectory(Tensor)
