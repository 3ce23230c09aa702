// What generated code calls for memory whose size depends on data.

#ifndef FUSE_RUNTIME_HEAP_H
#define FUSE_RUNTIME_HEAP_H

#include "Fuse/Runtime/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// One call's numbered blocks. A call starts with null, which the functions
/// replace at their first use. Each returns a `FuseStatus`.
typedef struct FuseHeap FuseHeap;

/// Points `*memory` at `bytes` bytes of the first block from `block` on that
/// starts at none of the `count` addresses in `held`. Its contents are lost.
int32_t fuseReserve(FuseCall *call, FuseHeap **heap, int64_t block,
                    int64_t bytes, void *const *held, int64_t count,
                    void **memory);

/// As `fuseLaunch`, with scratch from the heap.
int32_t fuseLaunchWithHeap(FuseCall *call, FuseHeap **heap, int64_t kernel,
                           FuseTask task, const void *arguments, int64_t tasks,
                           int64_t scratchBytes, int64_t flops, int64_t bytes);

/// Gives the memory of a reserved `block` to the caller, as its `output`th
/// output. It cannot fail.
int32_t fuseHandOver(FuseCall *call, FuseHeap **heap, int64_t block,
                     int64_t output);

/// Ends a call. Its state keeps the blocks for the next one, or else they are
/// freed. It cannot fail.
int32_t fuseReturnHeap(FuseCall *call, FuseHeap **heap);

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_HEAP_H
