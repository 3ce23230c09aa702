// Decides when OpenMP's pool of threads is worth using. Times are nanoseconds.

#ifndef FUSE_LIB_RUNTIME_POOL_H
#define FUSE_LIB_RUNTIME_POOL_H

#include <stdbool.h>
#include <stdint.h>

/// Work of less than this does not repay waking the pool.
enum { FuseLeastParallelWork = 4000 };

/// A monotonic clock.
int64_t fuseNow(void);

/// About the least that one core takes.
int64_t fuseEstimateWork(int64_t flops, int64_t bytes);

/// Whether the pool has lately stalled so much that `work` is better done by
/// the calling thread alone.
bool fuseShouldAvoidPool(int64_t work);

/// Records a parallel region: the work that other threads took off the caller,
/// and how long the caller waited for threads to enter and leave it.
void fuseRecordRegion(int64_t saved, int64_t waited);

#endif // FUSE_LIB_RUNTIME_POOL_H
