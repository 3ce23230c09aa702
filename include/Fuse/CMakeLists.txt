add_subdirectory(Codegen)
add_subdirectory(Conversion)
add_subdirectory(Dialect)
add_subdirectory(Partition)
