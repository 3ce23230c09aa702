// Readies OpenMP's threads for oneDNN, which divides its work by the number of
// threads that it expects, and drops the share of any that does not come.

#ifndef FUSE_LIB_RUNTIME_DNNL_THREADS_H
#define FUSE_LIB_RUNTIME_DNNL_THREADS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct Threads {
  /// What oneDNN expects, and what each of its parallel regions gets.
  int count;
  /// What to restore.
  int callersCount, callersDynamic;
  bool hasChangedModes;
} Threads;

/// How many of `wanted` threads OpenMP's limits allow for `work` nanoseconds.
int fuseDnnlCountThreads(int64_t wanted, int64_t work);

/// Has oneDNN expect `count` threads, which is enough to create a primitive.
Threads fuseDnnlExpectThreads(int count);

/// Gathers the threads to run `work`, and gives them the caller's
/// floating-point mode. Lowers the count if fewer come, or the machine is busy.
void fuseDnnlGatherThreads(Threads *threads, int64_t work);

void fuseDnnlRestoreThreads(const Threads *threads);

#endif // FUSE_LIB_RUNTIME_DNNL_THREADS_H
