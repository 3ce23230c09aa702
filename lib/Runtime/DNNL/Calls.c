// The functions that generated code and the compiler call.

#include "../OpenMP.h"
#include "../Pool.h"
#include "Cache.h"
#include "Threads.h"

#include <math.h>
#include <string.h>

static const char kMalformed[] =
    "oneDNN was called in a form that this runtime does not know";

/// Null on success.
static const char *explain(dnnl_status_t status) {
  switch (status) {
  case dnnl_success:
    return NULL;
  case dnnl_out_of_memory:
    return "oneDNN is out of memory";
  case dnnl_invalid_arguments:
    return "oneDNN refuses the sizes or the layout of an operand";
  case dnnl_unimplemented:
    return "oneDNN has no implementation for it on this machine";
  case FUSE_DNNL_INEXACT:
    return "oneDNN saturates or rounds these integer sums on this machine";
  default:
    return "oneDNN failed at run time";
  }
}

static int64_t countElements(const Operand *operand) {
  int64_t count = operand->rank > 0;
  for (int i = 0; i < operand->rank; ++i)
    count *= operand->sizes[i];
  return count;
}

static int64_t alignOffset(int64_t offset) {
  return (offset + FUSE_ALIGNMENT - 1) & -FUSE_ALIGNMENT;
}

/// oneDNN's softmax answers a NaN or +inf with NaN in that place and 0 in the
/// rest of its row, which would pass for probabilities. All must be NaN.
static void spreadNaNs(float *data, const Operand *dst, int64_t axis) {
  int64_t length = dst->sizes[axis], step = dst->strides[axis];
  int64_t rows = countElements(dst) / length;
  for (int64_t row = 0; row < rows; ++row) {
    float *first = data;
    for (int64_t i = dst->rank - 1, rest = row; i >= 0; --i) {
      if (i == axis)
        continue;
      first += rest % dst->sizes[i] * dst->strides[i];
      rest /= dst->sizes[i];
    }
    int hasNaN = 0;
    for (int64_t i = 0; i < length; ++i)
      hasNaN |= isnan(first[i * step]);
    for (int64_t i = 0; hasNaN && i < length; ++i)
      first[i * step] = NAN;
  }
}

/// A stall within oneDNN shows only in the time: a run takes longer than the
/// fastest one would have on a single thread.
static void recordRun(Primitive *primitive, int threads, int64_t nanoseconds) {
  int64_t least = primitive->leastNanoseconds;
  if (!least || nanoseconds < least)
    primitive->leastNanoseconds = nanoseconds;
  else if (threads > 1)
    fuseRecordRegion(/*saved=*/0, nanoseconds - least * threads);
}

static dnnl_status_t execute(Cache *cache, const Request *request,
                             Primitive *primitive, int threads, void *scratch) {
  Argument arguments[MaxOperands + 1];
  int count = 0;
  float *dst = NULL;
  for (int i = 0; i < request->numOperands; ++i) {
    const Operand *operand = &request->operands[i];
    if (!operand->rank)
      continue;
    char *base = NULL;
    memcpy((void *)&base, request->words + request->numWords + count,
           sizeof base);
    void *address = base + operand->offset * fuseDnnlGetElementBytes(operand);
    if (i == FUSE_DNNL_DST)
      dst = address;
    if (i == FUSE_DNNL_WEIGHTS && primitive->givenWeights) {
      dnnl_status_t status = fuseDnnlReorder(cache, primitive, &address);
      if (status)
        return status;
    }
    arguments[count++] =
        (Argument){operand->role, primitive->layouts[i], address};
  }
  if (primitive->scratchBytes)
    arguments[count++] =
        (Argument){DNNL_ARG_SCRATCHPAD, primitive->scratch, scratch};
  int64_t start = fuseNow();
  dnnl_status_t status = fuseDnnlExecute(
      primitive->code, fuseDnnlGetEngine(cache), arguments, count);
  recordRun(primitive, threads, fuseNow() - start);
  if (!status && dst && request->kind == FUSE_DNNL_SOFTMAX)
    spreadNaNs(dst, &request->operands[FUSE_DNNL_DST], request->parameter);
  return status;
}

/// For each element of the result.
static int64_t countFlops(const Request *request) {
  enum { FlopsToNormalize = 6 };
  const Operand *src = &request->operands[FUSE_DNNL_SRC];
  if (request->kind == FUSE_DNNL_MATMUL)
    return 2 * src->sizes[src->rank - 1] + request->numPostOps;
  if (request->kind != FUSE_DNNL_CONVOLUTION)
    return FlopsToNormalize;
  // The weights begin with the taps and the channels of a group.
  int64_t depth = 1;
  for (int i = 0; i < src->rank - 1; ++i)
    depth *= request->operands[FUSE_DNNL_WEIGHTS].sizes[i];
  return 2 * depth + request->numPostOps;
}

static FuseKernelProfile countWork(const Request *request) {
  FuseKernelProfile work = {
      .flops = countFlops(request) *
               countElements(&request->operands[FUSE_DNNL_DST])};
  for (int i = 0; i < request->numOperands; ++i)
    work.bytes += fuseDnnlGetElementBytes(&request->operands[i]) *
                  countElements(&request->operands[i]);
  return work;
}

static int64_t estimateWork(const Request *request) {
  FuseKernelProfile work = countWork(request);
  return fuseEstimateWork(work.flops, work.bytes);
}

/// What `plan` or `run` does with a request that is not empty. Returns null, or
/// why it failed.
typedef const char *(*Action)(FuseCall *call, Cache *cache,
                              const Request *request, Threads *threads,
                              int64_t scratchOffset);

static const char *plan(FuseCall *call, Cache *cache, const Request *request,
                        Threads *threads, int64_t scratchOffset) {
  Primitive *primitive = NULL;
  dnnl_status_t status =
      fuseDnnlAcquire(cache, request, threads->count, &primitive);
  if (!status && call->workspaceBytes < scratchOffset + primitive->scratchBytes)
    call->workspaceBytes = scratchOffset + primitive->scratchBytes;
  fuseDnnlRelease(primitive);
  return explain(status);
}

static const char *run(FuseCall *call, Cache *cache, const Request *request,
                       Threads *threads, int64_t scratchOffset) {
  if (call->workspaceBytes < scratchOffset)
    return "oneDNN needs the workspaceBytes that `plan` set";
  fuseDnnlGatherThreads(threads, estimateWork(request));
  Primitive *primitive = NULL;
  dnnl_status_t status =
      fuseDnnlAcquire(cache, request, threads->count, &primitive);
  if (status)
    return explain(status);
  // With another number of threads than `plan` had, it may need more scratch.
  int64_t bytes = primitive->scratchBytes;
  if (bytes <= call->workspaceBytes - scratchOffset) {
    status = execute(cache, request, primitive, threads->count,
                     (char *)call->workspace + scratchOffset);
  } else {
    void *scratch = fuseAllocate(bytes);
    status = scratch
                 ? execute(cache, request, primitive, threads->count, scratch)
                 : dnnl_out_of_memory;
    fuseRelease(scratch, bytes);
  }
  fuseDnnlRelease(primitive);
  return explain(status);
}

static const char *withThreads(FuseCall *call, const Request *request,
                               int64_t scratchOffset, Action action) {
  if (countElements(&request->operands[FUSE_DNNL_DST]) == 0)
    return NULL;
  if (!call->state)
    return "the model uses oneDNN, so a call needs a state";
  Cache *cache = fuseDnnlGetCache(call->state);
  if (!cache)
    return explain(dnnl_out_of_memory);

  Threads threads = fuseDnnlExpectThreads(
      fuseDnnlCountThreads(call->threads, estimateWork(request)));
  const char *failure =
      action(call, cache, request, &threads, alignOffset(scratchOffset));
  fuseDnnlRestoreThreads(&threads);
  return failure;
}

static int32_t conclude(FuseCall *call, const char *failure) {
  if (!failure)
    return FUSE_OK;
  call->message = failure;
  return FUSE_LIBRARY_ERROR;
}

int32_t fuseDnnlPlan(FuseCall *call, const int64_t *arguments,
                     int64_t scratchOffset) {
  Request request;
  if (!fuseDnnlReadRequest(&request, arguments))
    return conclude(call, kMalformed);
  return conclude(call, withThreads(call, &request, scratchOffset, plan));
}

int32_t fuseDnnlRun(FuseCall *call, const int64_t *arguments,
                    int64_t scratchOffset, int64_t kernel) {
  int64_t start = call->profile ? fuseNow() : 0;
  Request request;
  if (!fuseDnnlReadRequest(&request, arguments))
    return conclude(call, kMalformed);
  const char *failure = withThreads(call, &request, scratchOffset, run);
  if (call->profile) {
    FuseKernelProfile work = countWork(&request);
    call->profile[kernel].seconds += 1e-9 * (double)(fuseNow() - start);
    call->profile[kernel].flops += work.flops;
    call->profile[kernel].bytes += work.bytes;
  }
  return conclude(call, failure);
}

const char *fuseDnnlCheck(const int64_t *arguments) {
  Request request;
  if (!fuseDnnlReadRequest(&request, arguments))
    return kMalformed;
  dnnl_engine_t engine = NULL;
  Primitive primitive = {0};
  const char *name = "";
  Threads threads = fuseDnnlExpectThreads(
      fuseDnnlCountThreads(omp_get_max_threads(), estimateWork(&request)));
  dnnl_status_t status = dnnl_engine_create(&engine, dnnl_cpu, 0);
  if (!status)
    status = fuseDnnlChoose(&primitive, engine, &request);
  if (!status)
    status = dnnl_primitive_desc_query(
        primitive.choice, dnnl_query_impl_info_str, 0, (void *)&name);
  // Such as "ref:any" and "gemm:ref".
  bool isReference = strncmp(name, "ref", 3) == 0 || strstr(name, ":ref");
  if (!status && !isReference &&
      request.operands[FUSE_DNNL_DST].element == FUSE_DNNL_S32)
    status = fuseDnnlGenerate(&primitive, engine, &request);
  fuseDnnlDestroy(&primitive);
  dnnl_engine_destroy(engine);
  fuseDnnlRestoreThreads(&threads);
  return isReference ? "oneDNN has only a reference implementation for it"
                     : explain(status);
}

int64_t fuseDnnlGetLibraryVersion(void) {
  const dnnl_version_t *version = dnnl_version();
  return 10000 * version->major + 100 * version->minor + version->patch;
}
