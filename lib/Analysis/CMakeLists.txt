add_subdirectory(Sizes)
