// oneDNN opens its own parallel regions, so a short one before them counts the
// threads, sets their mode, and finds out whether the pool stalls.

#include "Threads.h"
#include "../OpenMP.h"
#include "../Pool.h"

#include <fenv.h>
#include <stdatomic.h>
#include <string.h>

typedef struct Gathering {
  femode_t callersMode;
  int count;
  atomic_bool hasChangedModes;
} Gathering;

/// What the thread had before. Other libraries use the same threads.
static _Thread_local femode_t ownMode;

static void adoptMode(void *data) {
  Gathering *gathering = data;
  if (omp_get_thread_num() == 0)
    gathering->count = omp_get_num_threads();
  femode_t adopted = ownMode;
  fegetmode(&ownMode);
  fesetmode(&gathering->callersMode);
  // Read back, because a mode also holds the thread's own exception flags.
  fegetmode(&adopted);
  if (memcmp(&adopted, &ownMode, sizeof adopted) != 0)
    gathering->hasChangedModes = true;
}

static void restoreMode(void *unused) { fesetmode(&ownMode); }

int fuseDnnlCountThreads(int64_t wanted, int64_t work) {
  if (work < FuseLeastParallelWork || omp_in_parallel() ||
      omp_get_max_active_levels() == 0)
    return 1;
  int limit = omp_get_thread_limit();
  return wanted < limit ? (int)wanted : limit;
}

Threads fuseDnnlExpectThreads(int count) {
  Threads threads = {.count = count,
                     .callersCount = omp_get_max_threads(),
                     .callersDynamic = omp_get_dynamic()};
  omp_set_dynamic(false);
  omp_set_num_threads(count);
  return threads;
}

void fuseDnnlGatherThreads(Threads *threads, int64_t work) {
  Gathering gathering = {.count = 1};
  if (threads->count > 1 && !fuseShouldAvoidPool(work)) {
    fegetmode(&gathering.callersMode);
    int64_t start = fuseNow();
    GOMP_parallel(adoptMode, &gathering, threads->count, 0);
    fuseRecordRegion(work - work / gathering.count, fuseNow() - start);
  }
  threads->count = gathering.count;
  threads->hasChangedModes = gathering.hasChangedModes;
  omp_set_num_threads(threads->count);
}

void fuseDnnlRestoreThreads(const Threads *threads) {
  if (threads->hasChangedModes)
    GOMP_parallel(restoreMode, NULL, threads->count, 0);
  omp_set_num_threads(threads->callersCount);
  omp_set_dynamic(threads->callersDynamic);
}
