// Exercises the runtime as a C program. Takes the name of a check.

#include "Fuse/Runtime/Runtime.h"
#include "../../../lib/Runtime/Cores.h"
#include "../../../lib/Runtime/OpenMP.h"
#include "../../../lib/Runtime/Pool.h"
#include "Fuse/Runtime/BFloat16.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition)                                                     \
  ((condition)                                                                 \
       ? (void)0                                                               \
       : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum { MuchWork = 1 << 30, ScratchBytes = 64, MostThreads = 7 };

static const char *count(const void *counts, int64_t task, void *scratch) {
  // Not atomic, so threads that shared their scratch would lose some. The
  // first word is cleared whenever a thread joins, which a late one does twice.
  ++((volatile int64_t *)scratch)[1];
  ++((atomic_int *)counts)[task];
  return NULL;
}

/// Returns how many of the tasks the calling thread ran.
static int64_t launchEachOnce(int64_t threads, int64_t tasks, int64_t flops) {
  int64_t scratch[MostThreads][ScratchBytes / 8] = {0}, total = 0;
  atomic_int *counts = calloc(tasks + 1, sizeof *counts);
  FuseCall call = {.threads = threads, .workspace = scratch};
  REQUIRE(fuseLaunch(&call, 0, count, counts, tasks, ScratchBytes, flops, 0) ==
          FUSE_OK);
  for (int64_t task = 0; task <= tasks; ++task)
    REQUIRE(counts[task] == (task < tasks));
  for (int64_t thread = 0; thread < threads; ++thread)
    total += scratch[thread][1];
  REQUIRE(total == tasks);
  free(counts);
  return scratch[0][1];
}

static void *launchMany(void *unused) {
  static const int64_t sizes[] = {0, 1, 2, 5, 97, 2049, 100003};
  for (int64_t threads = 1; threads <= MostThreads; threads += 2)
    for (size_t index = 0; index < sizeof sizes / sizeof *sizes; ++index)
      launchEachOnce(threads, sizes[index], MuchWork);
  return unused;
}

/// The first task ends last, which it can only if its range is taken from it.
static const char *waitForRest(const void *done, int64_t task, void *scratch) {
  while (task == 0 && *(atomic_int *)done < 99)
    sched_yield();
  ++*(atomic_int *)done;
  return NULL;
}

static void checkStealing(void) {
  atomic_int done = 0;
  FuseCall call = {.threads = 2};
  fuseLaunch(&call, 0, waitForRest, &done, 100, 0, MuchWork, 0);
  REQUIRE(done == 100);
}

static const char *failOnce(const void *unused, int64_t task, void *scratch) {
  return task == 61 ? "bad index" : NULL;
}

static int32_t launchInTeam(FuseCall *call) {
  for (int round = 0; round < 200; ++round)
    launchEachOnce(call->threads, round % 23, MuchWork);
  launchEachOnce(call->threads, 100003, MuchWork);
  return fuseLaunch(call, 0, failOnce, NULL, 100, 0, MuchWork, 0);
}

static void checkLaunch(void) {
  for (int64_t threads = 1; threads <= MostThreads; threads += 3) {
    FuseCall call = {.threads = threads};
    REQUIRE(fuseRunWithTeam(launchInTeam, &call) == FUSE_BAD_VALUE);
  }
  REQUIRE(launchEachOnce(3, 100000, /*flops=*/10) == 100000);
  pthread_t other;
  REQUIRE(pthread_create(&other, NULL, launchMany, NULL) == 0);
  launchMany(NULL);
  pthread_join(other, NULL);

  FuseKernelProfile profile[2] = {0};
  for (int64_t threads = 1; threads <= 2; ++threads) {
    FuseCall call = {.threads = threads, .profile = profile};
    REQUIRE(fuseLaunch(&call, 1, failOnce, NULL, 100, 0, MuchWork, 5) ==
            FUSE_BAD_VALUE);
    REQUIRE(strcmp(call.message, "bad index") == 0);
  }
  REQUIRE(profile[0].bytes == 0 && profile[1].bytes == 10);
  REQUIRE(profile[1].flops == 2LL * MuchWork && profile[1].seconds > 0);
}

static void checkFork(void) {
  checkStealing();
  pid_t child = fork();
  alarm(60);
  checkStealing();
  int status = 0;
  REQUIRE(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

static pthread_t worker;
static atomic_int isAway;

static void findWorker(void *unused) {
  if (omp_get_thread_num() == 1)
    worker = pthread_self();
}

/// Stands for the scheduler, which gives the worker's core to another process.
static void stayAway(int signal) {
  isAway = 1;
  usleep(300000);
}

static const char *noteRegion(const void *regions, int64_t task, void *unused) {
  *(atomic_int *)regions += omp_in_parallel();
  return NULL;
}

static int32_t usesPool(FuseCall *call) {
  atomic_int regions = 0;
  fuseLaunch(call, 0, noteRegion, &regions, 8, 0, /*flops=*/1 << 20, 0);
  return regions > 0;
}

static void checkBusy(void) {
  FuseCall call = {.threads = 2};
  GOMP_parallel(findWorker, NULL, 2, 0);
  signal(SIGUSR1, stayAway);
  pthread_kill(worker, SIGUSR1);
  while (!isAway)
    sched_yield();
  // A stall keeps short kernels and whole calls off the pool, but not long
  // ones.
  REQUIRE(usesPool(&call));
  REQUIRE(!usesPool(&call) && !fuseRunWithTeam(usesPool, &call));
  checkStealing();
  while (!usesPool(&call))
    usleep(1000);

  // Neither waking threads nor a stall that the pool has earned is held against
  // it.
  while (fuseShouldAvoidPool(0))
    usleep(1000);
  for (int region = 0; region < 1000; ++region)
    fuseRecordRegion(/*saved=*/0, /*waited=*/50000);
  fuseRecordRegion(/*saved=*/30000000, /*waited=*/0);
  fuseRecordRegion(/*saved=*/0, /*waited=*/900000000);
  REQUIRE(!fuseShouldAvoidPool(0));
}

static void checkMemory(void) {
  static const int64_t sizes[] = {0, 1, 4097, 1 << 20, (4 << 20) + 1};
  for (size_t index = 0; index < sizeof sizes / sizeof *sizes; ++index) {
    char *memory = fuseAllocate(sizes[index]);
    REQUIRE(memory && (uintptr_t)memory % FUSE_ALIGNMENT == 0);
    for (int64_t byte = 0; byte < sizes[index]; ++byte)
      REQUIRE(memory[byte]++ == 0);
    fuseRelease(memory, sizes[index]);
  }
  REQUIRE(!fuseAllocate(-1) && !fuseAllocate(INT64_MAX));
}

static uint16_t lowHalf(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)bits;
}

static void checkBFloat16(void) {
  REQUIRE(lowHalf(fuseFloatToBFloat16(0x1.01p0f)) == 0x3f80);
  REQUIRE(lowHalf(fuseFloatToBFloat16(0x1.03p0f)) == 0x3f82);
  REQUIRE(lowHalf(fuseFloatToBFloat16(-0x1.ffp127f)) == 0xff80);
  REQUIRE((lowHalf(fuseFloatToBFloat16(NAN)) & 0x7fff) > 0x7f80);
  // Each would be a tie if it were rounded to a float first.
  REQUIRE(lowHalf(fuseDoubleToBFloat16(0x1.0100000001p0)) == 0x3f81);
  REQUIRE(lowHalf(fuseDoubleToBFloat16(0x1.02ffffffffp0)) == 0x3f81);
  REQUIRE(lowHalf(fuseDoubleToBFloat16(1e300)) == 0x7f80);
}

static void checkAffinity(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  REQUIRE(fuseDefaultThreads() == 1);
}

int main(int argc, char **argv) {
  alarm(120);
  if (strcmp(argv[1], "launch") == 0) {
    checkLaunch();
  } else if (strcmp(argv[1], "fork") == 0) {
    checkFork();
  } else if (strcmp(argv[1], "busy") == 0) {
    checkBusy();
  } else if (strcmp(argv[1], "quota") == 0) {
    printf("%lld\n", (long long)fuseQuotaCores(argv[2], argv[3]));
  } else {
    checkMemory();
    checkBFloat16();
    checkAffinity();
  }
  return 0;
}
