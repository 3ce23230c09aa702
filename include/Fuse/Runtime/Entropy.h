// What generated code calls for random numbers that have no seed.

#ifndef FUSE_RUNTIME_ENTROPY_H
#define FUSE_RUNTIME_ENTROPY_H

#include "Fuse/Runtime/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Has the operating system fill `*bits`. Returns a `FuseStatus`.
int32_t fuseDrawEntropy(FuseCall *call, uint64_t *bits);

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_ENTROPY_H
