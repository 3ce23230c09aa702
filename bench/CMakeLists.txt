add_executable(fuse-bench-peak peak.c)
target_compile_options(fuse-bench-peak PRIVATE
  -O2 -march=native -ffp-contract=fast)
target_link_libraries(fuse-bench-peak PRIVATE FuseRuntime)

# Not find_package, which wants OpenCL's headers and the compiler's own OpenMP.
find_path(DNNL_INCLUDE_DIR dnnl.hpp)
find_library(DNNL_LIBRARY dnnl)
if(DNNL_INCLUDE_DIR AND DNNL_LIBRARY)
  add_executable(fuse-bench-onednn onednn.cpp)
  target_include_directories(fuse-bench-onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(fuse-bench-onednn PRIVATE ${DNNL_LIBRARY} gomp)
endif()
