// Prints the f32 operations a second that chains of multiply-adds in registers
// reach on this machine. `fuse-bench-peak THREADS`

#include "Fuse/Runtime/Runtime.h"

#include <stdio.h>
#include <stdlib.h>

#if defined(__AVX512F__)
enum { Lanes = 16, Chains = 16 };
#elif defined(__AVX__)
enum { Lanes = 8, Chains = 12 };
#elif defined(__aarch64__)
enum { Lanes = 4, Chains = 24 };
#else
enum { Lanes = 4, Chains = 12 };
#endif
enum { Steps = 100000, TasksPerThread = 64, Trials = 40 };

typedef float Vector __attribute__((vector_size(Lanes * sizeof(float))));

static const char *multiplyAdd(const void *seed, int64_t task, void *scratch) {
  Vector factor = (Vector){0} + *(const float *)seed, sums[Chains];
  for (int chain = 0; chain < Chains; ++chain)
    sums[chain] = factor + (float)chain;
  for (int step = 0; step < Steps; ++step) {
#pragma GCC unroll 32
    for (int chain = 0; chain < Chains; ++chain)
      sums[chain] = sums[chain] * factor + factor;
  }
  // Stored, so that none of the work is dead.
  volatile Vector sink;
  for (int chain = 0; chain < Chains; ++chain)
    sink = sums[chain];
  (void)sink;
  return NULL;
}

int main(int argc, char **argv) {
  int64_t threads = argc > 1 ? strtol(argv[1], NULL, 10) : fuseDefaultThreads();
  int64_t tasks = threads * TasksPerThread;
  float seed = 0.5f;
  double best = 0;
  for (int trial = 0; trial < Trials; ++trial) {
    FuseKernelProfile profile = {0};
    FuseCall call = {.threads = threads, .profile = &profile};
    fuseLaunch(&call, 0, multiplyAdd, &seed, tasks, 0,
               tasks * Steps * Chains * Lanes * 2, 0);
    double rate = (double)profile.flops / profile.seconds;
    best = rate > best ? rate : best;
  }
  printf("%g\n", best);
  return 0;
}
