// Prints what this machine reaches in a second: operations, in chains of
// multiply-adds in registers, or bytes, in reading a buffer of a given size.
// `fuse-bench-peak THREADS [f32 | int8 | bf16 | memory BYTES]`

#include "Fuse/Runtime/Runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#if defined(__AVX2__)
#include <immintrin.h>
#endif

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
enum { Streams = 4, HugePage = 2 << 20, BytesPerTrial = 256 << 20 };

typedef float Floats __attribute__((vector_size(Lanes * sizeof(float))));
typedef uint32_t Words __attribute__((vector_size(sizeof(Floats))));

// Each step adds a number of products to every lane. Its sum is also a factor,
// so that no part of it can be hoisted.
static Words stepF32(Words sum, Words x) {
  return (Words)((Floats)sum * (Floats)x + (Floats)x);
}

// Without VNNI it is the exact sequence, since `vpmaddubsw` saturates.
#if defined(__AVX512VNNI__)
enum { Int8Terms = 4 };
static Words stepInt8(Words sum, Words x) {
  return (Words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)sum, (__m512i)x);
}
#elif defined(__AVX512BW__)
enum { Int8Terms = 2 };
static Words stepInt8(Words sum, Words x) {
  return sum + (Words)_mm512_madd_epi16((__m512i)sum, (__m512i)x);
}
#elif defined(__AVXVNNI__)
enum { Int8Terms = 4 };
static Words stepInt8(Words sum, Words x) {
  return (Words)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)sum, (__m256i)x);
}
#elif defined(__AVX2__) && !defined(__AVX512F__)
enum { Int8Terms = 2 };
static Words stepInt8(Words sum, Words x) {
  return sum + (Words)_mm256_madd_epi16((__m256i)sum, (__m256i)x);
}
#else
enum { Int8Terms = 1 };
static Words stepInt8(Words sum, Words x) { return sum + sum * x; }
#endif

#if defined(__AVX512BF16__)
enum { BF16Terms = 2 };
static Words stepBF16(Words sum, Words x) {
  return (Words)_mm512_dpbf16_ps((__m512)sum, (__m512bh)sum, (__m512bh)x);
}
#else
enum { BF16Terms = 1 };
static Words stepBF16(Words sum, Words x) { return stepF32(sum, x); }
#endif

/// A store, so that none of the work is dead.
static void keep(Words value) {
  volatile Words sink = value;
  (void)sink;
}

__attribute__((always_inline)) static inline const char *
runChains(const void *seed, Words (*step)(Words, Words)) {
  Floats factor = (Floats){0} + *(const float *)seed;
  Words sums[Chains];
  for (int chain = 0; chain < Chains; ++chain)
    sums[chain] = (Words)(factor + (float)chain);
  for (int turn = 0; turn < Steps; ++turn) {
#pragma GCC unroll 32
    for (int chain = 0; chain < Chains; ++chain)
      sums[chain] = step(sums[chain], (Words)factor);
  }
  for (int chain = 0; chain < Chains; ++chain)
    keep(sums[chain]);
  return NULL;
}

static const char *runF32(const void *seed, int64_t task, void *scratch) {
  return runChains(seed, stepF32);
}

static const char *runInt8(const void *seed, int64_t task, void *scratch) {
  return runChains(seed, stepInt8);
}

static const char *runBF16(const void *seed, int64_t task, void *scratch) {
  return runChains(seed, stepBF16);
}

/// A task reads `Streams` runs of `length` vectors at once, `passes` times.
typedef struct Buffer {
  const Words *data;
  int64_t length, passes;
} Buffer;

static const char *readPart(const void *argument, int64_t task, void *scratch) {
  Buffer buffer = *(const Buffer *)argument;
  const volatile Words *part = buffer.data + task * Streams * buffer.length;
  Words sums[Streams] = {0};
  for (int64_t pass = 0; pass < buffer.passes; ++pass)
    for (int64_t index = 0; index < buffer.length; ++index)
      for (int stream = 0; stream < Streams; ++stream)
        sums[stream] ^= part[stream * buffer.length + index];
  for (int stream = 0; stream < Streams; ++stream)
    keep(sums[stream]);
  return NULL;
}

static double bestRate(int64_t threads, FuseTask task, const void *argument,
                       int64_t tasks, int64_t workPerTask) {
  double best = 0;
  for (int trial = 0; trial < Trials; ++trial) {
    FuseKernelProfile profile = {0};
    FuseCall call = {.threads = threads, .profile = &profile};
    fuseLaunch(&call, 0, task, argument, tasks, 0, tasks * workPerTask, 0);
    double rate = (double)profile.flops / profile.seconds;
    best = rate > best ? rate : best;
  }
  return best;
}

static double arithmeticRate(int64_t threads, FuseTask task, int64_t terms) {
  float seed = 0.5f;
  return bestRate(threads, task, &seed, threads * TasksPerThread,
                  terms * Steps * Chains * Lanes * 2);
}

static double memoryRate(int64_t threads, int64_t bytes) {
  int64_t unit = threads * Streams * (int64_t)sizeof(Words);
  int64_t length = bytes / unit + 1, size = length * unit;
  Words *data = aligned_alloc(HugePage, (size / HugePage + 1) * HugePage);
  if (!data)
    return 0;
  madvise(data, size, MADV_HUGEPAGE);
  memset(data, 1, size);
  Buffer buffer = {data, length, BytesPerTrial / size + 1};
  double rate = bestRate(threads, readPart, &buffer, threads,
                         buffer.passes * size / threads);
  free(data);
  return rate;
}

int main(int argc, char **argv) {
  int64_t threads = argc > 1 ? strtol(argv[1], NULL, 10) : fuseDefaultThreads();
  const char *kind = argc > 2 ? argv[2] : "f32";
  int64_t bytes = argc > 3 ? strtol(argv[3], NULL, 10) : -1;
  double rate = 0;
  if (strcmp(kind, "f32") == 0)
    rate = arithmeticRate(threads, runF32, 1);
  else if (strcmp(kind, "int8") == 0)
    rate = arithmeticRate(threads, runInt8, Int8Terms);
  else if (strcmp(kind, "bf16") == 0)
    rate = arithmeticRate(threads, runBF16, BF16Terms);
  else if (strcmp(kind, "memory") == 0 && threads > 0 && bytes >= 0)
    rate = memoryRate(threads, bytes);
  if (rate <= 0) {
    fputs("usage: fuse-bench-peak THREADS [f32 | int8 | bf16 | memory BYTES]\n",
          stderr);
    return 1;
  }
  printf("%g\n", rate);
  return 0;
}
