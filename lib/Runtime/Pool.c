// A parallel region ends only when every thread has passed through it, and
// OpenMP's threads spin while they wait. So on a busy machine each region can
// cost a scheduler's time slice. This file keeps the balance of what the pool
// has saved and what it has stalled, and avoids the pool while that is in debt.

#include "Pool.h"
#include "OpenMP.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum {
  FlopsPerNanosecond = 64,
  BytesPerNanosecond = 16,
  Millisecond = 1000000,
  /// Longer than waking a thread takes on a quiet machine.
  ShortestStall = Millisecond / 5,
  /// What each new trial of the pool may lose. The scheduler can take a few
  /// ticks to move a thread that has just woken to an idle core.
  TrialCredit = 10 * Millisecond,
  /// Enough for the occasional stall of a quiet machine.
  MostCredit = 40 * Millisecond,
  /// The pool is avoided for this many times what its trial has lost.
  PausePerLoss = 16,
  LongestPause = 500 * Millisecond,
  /// Work that repays even a stall.
  LongWork = 16 * Millisecond,
};

// Threads may overwrite each other's updates, which only delays a decision.
static _Atomic int64_t credit = TrialCredit, pauseEnd;

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

int64_t fuseNow(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t fuseEstimateWork(int64_t flops, int64_t bytes) {
  return flops / FlopsPerNanosecond + bytes / BytesPerNanosecond;
}

bool fuseShouldAvoidPool(int64_t work) {
  return work < LongWork && fuseNow() < pauseEnd;
}

void fuseRecordRegion(int64_t saved, int64_t waited) {
  int64_t before = credit;
  int64_t stalled = waited < ShortestStall ? 0 : waited;
  // One stall, however long, does not use up a full credit.
  int64_t after =
      min(before + saved - min(stalled, MostCredit / 2), MostCredit);
  if (after < 0) {
    int64_t loss = TrialCredit - before - saved + stalled;
    pauseEnd = fuseNow() + min(PausePerLoss * loss, LongestPause);
    after = TrialCredit;
  }
  if (after != before)
    credit = after;
}

/// In libgomp, a child of `fork` would wait for ever on threads that it does
/// not have. Any pause ends the forking thread's team there, so both sides
/// start a new one. libomp survives a fork by itself, and holds a lock during
/// it that a hard pause would wait for.
static void pausePool(void) { omp_pause_resource_all(OmpPauseSoft); }

__attribute__((constructor)) static void watchForks(void) {
  pthread_atfork(pausePool, NULL, NULL);
}
