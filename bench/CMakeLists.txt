add_executable(fuse-bench-peak peak.c)
target_compile_options(fuse-bench-peak PRIVATE
  -O2 -march=native -ffp-contract=fast)
target_link_libraries(fuse-bench-peak PRIVATE FuseRuntime)

if(TARGET FuseOneDNN)
  add_executable(fuse-bench-onednn onednn.cpp)
  target_link_libraries(fuse-bench-onednn PRIVATE FuseOneDNN gomp)
endif()
