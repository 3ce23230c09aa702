// Runs a kernel's tasks on libgomp's threads. Each thread goes through its own
// range in order, since neighbouring tasks share data, and then takes the far
// half of what another has left.

#include "Fuse/Runtime/Runtime.h"
#include "OpenMP.h"
#include "Pool.h"

#include <fenv.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum {
  /// Tasks are claimed in chunks, at most this many for each thread.
  ChunksPerThread = 1024,
  /// A few microseconds.
  TurnsBeforeYielding = 256,
  LineBytes = 64,
};

/// The chunks [begin, end) that nobody has claimed.
typedef struct Range {
  alignas(8) uint32_t begin;
  uint32_t end;
} Range;

/// Two cache lines, as the hardware prefetches them in pairs.
typedef struct Queue {
  alignas(128) _Atomic Range range;
} Queue;

typedef struct Job {
  FuseTask task;
  const void *arguments;
  int64_t tasks, tasksPerChunk, chunks;
  /// The estimate for one thread, in nanoseconds.
  int64_t work;
  char *scratch;
  int64_t scratchBytes;
  Queue *queues;
  int threads;
  _Atomic(const char *) failure;
} Job;

// Ranges guard no data, and the pool's barriers order all else.
static Range peek(Queue *queue) {
  return atomic_load_explicit(&queue->range, memory_order_relaxed);
}

static bool replace(Queue *queue, Range *seen, Range rest) {
  return atomic_compare_exchange_weak_explicit(
      &queue->range, seen, rest, memory_order_relaxed, memory_order_relaxed);
}

static bool takeFirst(Queue *queue, uint32_t *chunk) {
  for (Range seen = peek(queue); seen.begin < seen.end;) {
    *chunk = seen.begin;
    if (replace(queue, &seen, (Range){seen.begin + 1, seen.end}))
      return true;
  }
  return false;
}

/// Refills the empty queue of `thread`, unless all are empty. The first `chunk`
/// that it takes is never queued, so that nobody steals it back.
static bool steal(Job *job, int thread, uint32_t *chunk) {
  for (int distance = 1; distance < job->threads; ++distance) {
    Queue *victim = &job->queues[(thread + distance) % job->threads];
    for (Range seen = peek(victim); seen.begin < seen.end;) {
      uint32_t middle = seen.begin + (seen.end - seen.begin) / 2;
      Range rest = {middle + 1, seen.end};
      if (replace(victim, &seen, (Range){seen.begin, middle})) {
        if (rest.begin < rest.end)
          atomic_store_explicit(&job->queues[thread].range, rest,
                                memory_order_relaxed);
        *chunk = middle;
        return true;
      }
    }
  }
  return false;
}

/// The thread's scratch. Its first word tells a task what the thread's earlier
/// tasks have left there, which is nothing yet.
static char *openScratch(const Job *job, int thread) {
  if (!job->scratch)
    return NULL;
  char *scratch = job->scratch + thread * job->scratchBytes;
  if (job->scratchBytes >= (int64_t)sizeof(int64_t))
    memset(scratch, 0, sizeof(int64_t));
  return scratch;
}

static const char *runTasks(const Job *job, char *scratch, int64_t begin,
                            int64_t end) {
  for (int64_t task = begin; task < end; ++task) {
    const char *failure = job->task(job->arguments, task, scratch);
    if (failure)
      return failure;
  }
  return NULL;
}

/// Returns how many chunks this thread ran.
static int64_t runChunks(Job *job) {
  int thread = omp_get_thread_num();
  char *scratch = openScratch(job, thread);
  int64_t count = 0;
  for (uint32_t chunk;
       takeFirst(&job->queues[thread], &chunk) || steal(job, thread, &chunk);
       ++count) {
    if (atomic_load_explicit(&job->failure, memory_order_relaxed))
      return count;
    int64_t begin = chunk * job->tasksPerChunk;
    int64_t end = begin + job->tasksPerChunk;
    const char *failure =
        runTasks(job, scratch, begin, end < job->tasks ? end : job->tasks);
    if (failure)
      atomic_store(&job->failure, failure);
  }
  return count;
}

/// The threads of one parallel region. Until its end, the leader never waits
/// for a thread that has taken no task, so one that the system has set aside
/// delays nothing.
typedef struct Team {
  /// The whole call that it serves, or null if it serves only `job`.
  FuseEntryPoint run;
  FuseCall *call;
  int32_t status;
  /// The leader's rounding and flushing to zero.
  femode_t mode;
  /// In nanoseconds: the leader's time, and the work that the others took.
  int64_t led, saved;
  /// The leader's copy of `jobs`.
  long long announced;
  /// Counts the jobs so far, and is -1 at the end.
  alignas(128) atomic_llong jobs;
  /// Where the latest job and what it points to were. Fetching each from the
  /// leader's cache in turn would take most of a small launch's time.
  _Atomic(const char *) jobHint, argumentsHint;
  _Atomic(Queue *) queuesHint;
  /// Apart from what waiting threads read, so that ending it disturbs none.
  alignas(128) _Atomic(Job *) job;
  /// The threads that may still be looking at `job`.
  atomic_int visitors;
} Team;

/// The team that this thread leads through a call, if any.
static _Thread_local Team *team;

/// One turn of a wait. It soon offers the core to whoever else needs it.
static void relax(unsigned turn) {
  if (turn >= TurnsBeforeYielding)
    sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  // `yield` takes no time on a core without SMT.
  __asm__ volatile("isb");
#endif
}

/// The leader's part of the job that `own` has been given.
static void finishJob(Team *own) {
  Job *job = own->job;
  int64_t chunks = runChunks(job);
  own->job = NULL;
  for (unsigned turn = 0; own->visitors != 0; ++turn)
    relax(turn);
  own->saved += job->work / job->chunks * (job->chunks - chunks);
}

static void lead(Team *own) {
  int64_t start = fuseNow();
  if (own->run) {
    team = own;
    own->status = own->run(own->call);
    team = NULL;
    own->jobs = -1;
  } else {
    finishJob(own);
  }
  own->led = fuseNow() - start;
}

static void visitJob(Team *own) {
  ++own->visitors;
  Job *job = own->job;
  if (job)
    runChunks(job);
  --own->visitors;
}

static void announce(Team *own, Job *job) {
  atomic_store_explicit(&own->job, job, memory_order_release);
  atomic_store_explicit(&own->jobHint, (const char *)job, memory_order_relaxed);
  atomic_store_explicit(&own->argumentsHint, job->arguments,
                        memory_order_relaxed);
  atomic_store_explicit(&own->queuesHint, job->queues, memory_order_relaxed);
  // Only the leader counts, so it need not wait for the line.
  atomic_store_explicit(&own->jobs, ++own->announced, memory_order_release);
}

static void prefetchJob(Team *own, int thread) {
  const char *job = own->jobHint, *arguments = own->argumentsHint;
  Queue *queues = own->queuesHint;
  if (!job || !arguments || !queues)
    return;
  __builtin_prefetch(queues + thread, /*rw=*/1);
  for (size_t offset = 0; offset <= sizeof(Job); offset += LineBytes) {
    __builtin_prefetch(job + offset);
    __builtin_prefetch(arguments + offset);
  }
}

static void follow(Team *own) {
  if (!own->run) {
    visitJob(own);
    return;
  }
  int thread = omp_get_thread_num();
  for (long long seen = 0; seen >= 0;) {
    for (unsigned turn = 0; own->jobs == seen; ++turn)
      relax(turn);
    seen = own->jobs;
    prefetchJob(own, thread);
    visitJob(own);
  }
}

static void serve(void *data) {
  Team *own = data;
  if (omp_get_thread_num() == 0) {
    lead(own);
    return;
  }
  // Other libraries use the same threads, and expect their modes back.
  femode_t mode;
  fegetmode(&mode);
  fesetmode(&own->mode);
  follow(own);
  fesetmode(&mode);
}

static void runTeam(Team *own, int threads) {
  fegetmode(&own->mode);
  int64_t start = fuseNow();
  GOMP_parallel(serve, own, threads, 0);
  fuseRecordRegion(own->saved, fuseNow() - start - own->led);
}

static int countThreads(const FuseCall *call) {
  return call->threads < FUSE_MAX_THREADS ? (int)call->threads
                                          : FUSE_MAX_THREADS;
}

int32_t fuseRunWithTeam(FuseEntryPoint run, FuseCall *call) {
  if (fuseShouldAvoidPool(0))
    return run(call);
  Team own = {.run = run, .call = call};
  runTeam(&own, countThreads(call));
  return own.status;
}

static const char *runInParallel(Job *job) {
  int64_t threads = job->threads;
  job->tasksPerChunk = (job->tasks - 1) / (threads * ChunksPerThread) + 1;
  job->chunks = (job->tasks - 1) / job->tasksPerChunk + 1;

  Queue queues[threads];
  for (int64_t thread = 0; thread < threads; ++thread) {
    Range range = {(uint32_t)(job->chunks * thread / threads),
                   (uint32_t)(job->chunks * (thread + 1) / threads)};
    atomic_init(&queues[thread].range, range);
  }
  job->queues = queues;
  // The whole team, even for few tasks: libgomp ends the threads that a region
  // leaves out. If it grants fewer, the missing threads' ranges are stolen.
  if (team) {
    announce(team, job);
    finishJob(team);
  } else {
    runTeam(&(Team){.job = job}, job->threads);
  }
  job->queues = NULL;
  return atomic_load(&job->failure);
}

int32_t fuseLaunch(FuseCall *call, int64_t kernel, FuseTask task,
                   const void *arguments, int64_t tasks, int64_t scratchBytes,
                   int64_t flops, int64_t bytes) {
  int64_t start = call->profile ? fuseNow() : 0;
  Job job = {.task = task,
             .arguments = arguments,
             .tasks = tasks,
             .work = fuseEstimateWork(flops, bytes),
             .scratch = call->workspace,
             .scratchBytes = scratchBytes,
             .threads = countThreads(call)};
  bool parallel = job.threads > 1 && tasks > 1 &&
                  job.work >= FuseLeastParallelWork &&
                  (team || !fuseShouldAvoidPool(job.work));
  const char *failure = parallel
                            ? runInParallel(&job)
                            : runTasks(&job, openScratch(&job, 0), 0, tasks);

  if (call->profile) {
    FuseKernelProfile *record = &call->profile[kernel];
    record->seconds += 1e-9 * (double)(fuseNow() - start);
    record->flops += flops;
    record->bytes += bytes;
  }
  if (!failure)
    return FUSE_OK;
  call->message = failure;
  return FUSE_BAD_VALUE;
}
