// The part of counting cores that tests point at a folder of their own.

#ifndef FUSE_LIB_RUNTIME_CORES_H
#define FUSE_LIB_RUNTIME_CORES_H

#include <stdint.h>

/// The tightest CPU quota, rounded up to cores, of the cgroups under `root`
/// that the file `membership` lists and of their ancestors, or INT64_MAX.
int64_t fuseQuotaCores(const char *membership, const char *root);

#endif // FUSE_LIB_RUNTIME_CORES_H
