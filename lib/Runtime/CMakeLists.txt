find_package(Threads REQUIRED)
# Only the header, so that a compiled model needs no further library.
find_path(FUSE_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(FuseRuntime STATIC
  BFloat16.c
  Carry/Calls.c
  Carry/Edits.c
  Carry/Tensors.c
  Carry/Undo.c
  Cores.c
  Deployed.c
  Detach.c
  Entropy.c
  Features.c
  Graph.c
  Heap.c
  Launch.c
  Memory.c
  Pool.c
  State.c
  Weights.c
  Workspaces.c
  )
set_target_properties(FuseRuntime PROPERTIES C_STANDARD 11)
target_include_directories(FuseRuntime SYSTEM PRIVATE ${FUSE_XXHASH_INCLUDE_DIR})
target_compile_definitions(FuseRuntime PRIVATE _GNU_SOURCE)
target_compile_options(FuseRuntime PRIVATE -Wall -Wextra)
# By name, because Clang's -fopenmp would add a second pool beside oneDNN's.
target_link_libraries(FuseRuntime PUBLIC gomp m ${CMAKE_DL_LIBS} Threads::Threads)
install_fuse_target(FuseRuntime Runtime)

add_subdirectory(DNNL)
add_subdirectory(Shared)
