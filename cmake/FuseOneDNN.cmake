# Defines the target FuseOneDNN if oneDNN is wanted and found. Its own package
# is no use: that wants OpenCL's headers and the compiler's own OpenMP.

option(FUSE_ENABLE_ONEDNN "Offload kernels to oneDNN, if it is found" ON)
set(FUSE_ONEDNN_ROOT "" CACHE PATH "The prefix of oneDNN, if not the system's")

if(NOT FUSE_ENABLE_ONEDNN)
  return()
endif()

if(FUSE_ONEDNN_ROOT)
  set(onednn_search PATHS ${FUSE_ONEDNN_ROOT} NO_DEFAULT_PATH REQUIRED)
endif()
find_path(onednn_include NAMES oneapi/dnnl/dnnl_version.h dnnl_version.h
  PATH_SUFFIXES include NO_CACHE ${onednn_search})
find_library(onednn_library dnnl PATH_SUFFIXES lib lib64 NO_CACHE ${onednn_search})
if(NOT onednn_include OR NOT onednn_library)
  message(STATUS "oneDNN was not found, so every kernel will be generated")
  return()
endif()

# The value of a macro in dnnl_version.h or dnnl_config.h.
function(read_onednn_macro result header name)
  find_file(path ${header} PATHS ${onednn_include}/oneapi/dnnl ${onednn_include}
    NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(STRINGS ${path} line REGEX "^#define ${name} ")
  string(REGEX REPLACE "^#define ${name} +" "" value "${line}")
  set(${result} ${value} PARENT_SCOPE)
endfunction()

set(onednn_advice "Set FUSE_ONEDNN_ROOT, or FUSE_ENABLE_ONEDNN=OFF.")
read_onednn_macro(onednn_major dnnl_version.h DNNL_VERSION_MAJOR)
read_onednn_macro(onednn_minor dnnl_version.h DNNL_VERSION_MINOR)
set(onednn_version ${onednn_major}.${onednn_minor})
if(onednn_version VERSION_LESS 2.6)
  message(FATAL_ERROR "Fuse needs oneDNN 2.6 or later, but ${onednn_include} "
                      "has ${onednn_version}. ${onednn_advice}")
endif()
read_onednn_macro(onednn_threads dnnl_config.h DNNL_CPU_THREADING_RUNTIME)
if(NOT onednn_threads STREQUAL "DNNL_RUNTIME_OMP")
  message(FATAL_ERROR "Fuse shares OpenMP's threads with oneDNN, but the one in "
                      "${onednn_include} uses ${onednn_threads}. ${onednn_advice}")
endif()
message(STATUS "Found oneDNN ${onednn_version}: ${onednn_library}")

add_library(FuseOneDNN SHARED IMPORTED GLOBAL)
set_target_properties(FuseOneDNN PROPERTIES
  IMPORTED_LOCATION ${onednn_library}
  INTERFACE_INCLUDE_DIRECTORIES ${onednn_include})
