add_subdirectory(Dialect)
add_subdirectory(Pipelines)
add_subdirectory(Support)
add_subdirectory(Target)
