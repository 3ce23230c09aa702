# The runtime once more, for the system's C compiler to link into each model's
# library. That compiler knows nothing of this build's sanitizers or bitcode.
add_library(FuseDeployedRuntime STATIC)
foreach(part FuseRuntime FuseRuntimeDNNL)
  get_target_property(folder ${part} SOURCE_DIR)
  get_target_property(sources ${part} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/)
  target_sources(FuseDeployedRuntime PRIVATE ${sources})
  target_include_directories(FuseDeployedRuntime PRIVATE
    $<TARGET_PROPERTY:${part},INCLUDE_DIRECTORIES>)
  target_compile_definitions(FuseDeployedRuntime PRIVATE
    $<TARGET_PROPERTY:${part},COMPILE_DEFINITIONS>)
endforeach()
set(plain_code -fno-lto -fno-sanitize=all)
target_compile_options(FuseDeployedRuntime PRIVATE ${plain_code})
set_target_properties(FuseDeployedRuntime PROPERTIES
  C_STANDARD 11
  EXPORT_COMPILE_COMMANDS OFF
  ARCHIVE_OUTPUT_DIRECTORY $<1:${CMAKE_CURRENT_BINARY_DIR}>)

set(templates ${CMAKE_CURRENT_SOURCE_DIR}/Templates)
set(headers ${PROJECT_SOURCE_DIR}/include/Fuse/Runtime)
set(archive ${CMAKE_CURRENT_BINARY_DIR}/libFuseDeployedRuntime.a)

# And its sources, for a cross compiler, by the names that they get beside a model's.
file(GLOB runtime_files CONFIGURE_DEPENDS ${headers}/*.h
  ${PROJECT_SOURCE_DIR}/lib/Runtime/*.[ch] ${PROJECT_SOURCE_DIR}/lib/Runtime/Carry/*.[ch])
list(APPEND runtime_files ${PROJECT_SOURCE_DIR}/lib/Runtime/DNNL/Absent.c)
set(runtime_list "FILE(\"xxhash.h\", \"${FUSE_XXHASH_INCLUDE_DIR}/xxhash.h\")\n")
foreach(path ${runtime_files})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${path})
  string(REGEX REPLACE "^include/" "" name ${name})
  string(APPEND runtime_list "FILE(\"${name}\", \"${path}\")\n")
endforeach()
file(CONFIGURE OUTPUT RuntimeFiles.inc CONTENT "${runtime_list}")

set(embedded ${archive} ${runtime_files} ${templates}/exports.mustache
  ${templates}/header.mustache ${templates}/source.mustache)
add_library(FuseEmbedded OBJECT Embedded.c)
add_dependencies(FuseEmbedded FuseDeployedRuntime)
set_source_files_properties(Embedded.c PROPERTIES OBJECT_DEPENDS "${embedded}")
# ccache does not see the files that `.incbin` reads, and would keep old ones.
set_target_properties(FuseEmbedded PROPERTIES C_COMPILER_LAUNCHER "")
target_compile_options(FuseEmbedded PRIVATE ${plain_code})
target_include_directories(FuseEmbedded PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(FuseEmbedded PRIVATE
  FUSE_RUNTIME_ARCHIVE="${archive}"
  FUSE_TEMPLATES="${templates}")

add_fuse_library(FuseDeploy
  Folder.cpp
  Link.cpp
  Sources.cpp
  $<TARGET_OBJECTS:FuseEmbedded>

  LINK_LIBS
  FuseExecution
  )
