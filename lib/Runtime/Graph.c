// Builds a graph's weights at its first call, and gives each call a workspace.
// Later calls take no lock and allocate nothing.

#include "Fuse/Runtime/Graph.h"
#include "Fuse/Runtime/Features.h"
#include "Fuse/Runtime/Workspaces.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// The manifest does not give the ranks of the prepared weights.
enum { MaxPreparedRank = 64 };

typedef struct FuseLoadedGraph {
  char *weights;
  FuseState *state;
  int64_t threads;
} FuseLoadedGraph;

/// Held to load or release any graph.
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static int64_t loadedCount;
/// The workspaces of all graphs, so that one after another they use the same
/// memory while it is in cache. It exists while a graph is loaded.
static FuseState *workspaces;

static void lock(void) { pthread_mutex_lock(&loading); }
static void unlock(void) { pthread_mutex_unlock(&loading); }

__attribute__((constructor)) static void keepUnlockedInChildren(void) {
  pthread_atfork(lock, unlock, unlock);
}

static _Noreturn void fail(const FuseGraph *graph, const char *message) {
  // What the program has printed so far should not be lost.
  fflush(stdout);
  fprintf(stderr, "error: in %s: %s\n", graph->name, message);
  abort();
}

static void *checkMemory(const FuseGraph *graph, void *memory) {
  if (!memory)
    fail(graph, "there is not enough memory");
  return memory;
}

static void prepareWeights(const FuseGraph *graph, char *weights) {
  void **outputs =
      (void **)checkMemory(graph, calloc(graph->preparedCount, sizeof(void *)));
  for (int64_t i = 0; i < graph->preparedCount; ++i)
    outputs[i] = weights + graph->preparedOffsets[i];
  int64_t *dims = checkMemory(
      graph, calloc(graph->preparedCount * MaxPreparedRank, sizeof *dims));
  FuseCall call = {.inputDims = graph->sourceDims,
                   .threads = 1,
                   .outputDims = dims,
                   .inputs = graph->sources,
                   .outputs = outputs};
  if (graph->prepare.plan(&call) != FUSE_OK)
    fail(graph, call.message);
  call.workspace = checkMemory(graph, fuseAllocate(call.workspaceBytes));
  if (graph->prepare.run(&call) != FUSE_OK)
    fail(graph, call.message);
  fuseRelease(call.workspace, call.workspaceBytes);
  free(dims);
  free((void *)outputs);
}

static FuseLoadedGraph *load(const FuseGraph *graph) {
  const char *why = fuseCheckCpu(graph->cpu, graph->features);
  if (why)
    fail(graph, why);
  if (loadedCount++ == 0)
    workspaces = checkMemory(graph, fuseCreateState());
  FuseLoadedGraph *loaded = checkMemory(graph, malloc(sizeof *loaded));
  loaded->weights = checkMemory(graph, fuseAllocate(graph->weightsBytes));
  loaded->state = checkMemory(graph, fuseCreateState());
  loaded->threads = graph->threads ? graph->threads : fuseDefaultThreads();
  for (int64_t i = 0; i < graph->copyCount; ++i) {
    const FuseGraphCopy *copy = &graph->copies[i];
    if (copy->bytes > 0)
      memcpy(loaded->weights + copy->offset, copy->data, copy->bytes);
  }
  if (graph->preparedCount > 0)
    prepareWeights(graph, loaded->weights);
  return loaded;
}

static const FuseLoadedGraph *getLoaded(FuseGraph *graph) {
  FuseLoadedGraph *loaded = __atomic_load_n(&graph->loaded, __ATOMIC_ACQUIRE);
  if (loaded)
    return loaded;
  lock();
  loaded = graph->loaded;
  if (!loaded) {
    loaded = load(graph);
    __atomic_store_n(&graph->loaded, loaded, __ATOMIC_RELEASE);
  }
  unlock();
  return loaded;
}

void fuseReleaseGraph(FuseGraph *graph) {
  lock();
  FuseLoadedGraph *loaded = graph->loaded;
  graph->loaded = NULL;
  if (loaded) {
    fuseDestroyState(loaded->state);
    fuseRelease(loaded->weights, graph->weightsBytes);
    free(loaded);
    if (--loadedCount == 0)
      fuseDestroyState(workspaces);
  }
  unlock();
}

/// `inputDims` has room for them all, and lives as long as the result.
static FuseCall plan(FuseGraph *graph, const FuseOperand *inputs,
                     int64_t *inputDims, int64_t *outputDims) {
  const FuseLoadedGraph *loaded = getLoaded(graph);
  int64_t *next = inputDims;
  for (int64_t i = 0; i < graph->inputCount; ++i)
    for (int64_t axis = 0; axis < inputs[i].rank; ++axis)
      *next++ = inputs[i].sizes[axis];
  FuseCall call = {.inputDims = inputDims,
                   .threads = loaded->threads,
                   .outputDims = outputDims,
                   .weights = loaded->weights,
                   .state = loaded->state};
  if (graph->code.plan(&call) != FUSE_OK)
    fail(graph, call.message);
  for (int64_t i = 0; i < graph->outputDimCount; ++i)
    if (outputDims[i] < 0)
      fail(graph, "the size of a result is not known before it is computed");
  return call;
}

void fusePlanGraph(FuseGraph *graph, const FuseOperand *inputs,
                   int64_t *outputDims) {
  int64_t inputDims[graph->inputDimCount + 1];
  plan(graph, inputs, inputDims, outputDims);
}

/// The first of the last axes that together are dense and row-major. Their
/// size goes to `bytes`.
static int64_t findDenseAxes(const FuseOperand *input, int64_t *bytes) {
  int64_t axis = input->rank, count = 1;
  for (; axis > 0; --axis) {
    int64_t size = input->sizes[axis - 1], product;
    if ((size != 1 && input->strides[axis - 1] != count) ||
        __builtin_mul_overflow(count * input->elementBytes, size, &product))
      break;
    count *= size;
  }
  *bytes = count * input->elementBytes;
  return axis;
}

/// The aligned room for a dense copy of `input`, or 0 if it needs none.
static int64_t countCopyBytes(const FuseGraph *graph,
                              const FuseOperand *input) {
  int64_t bytes;
  int64_t dense = findDenseAxes(input, &bytes);
  if (dense == 0)
    return 0;
  bool overflows = false;
  for (int64_t axis = 0; axis < input->rank; ++axis) {
    if (input->sizes[axis] == 0)
      return 0;
    if (axis < dense)
      overflows |= __builtin_mul_overflow(bytes, input->sizes[axis], &bytes);
  }
  if (overflows || __builtin_add_overflow(bytes, FUSE_ALIGNMENT - 1, &bytes))
    fail(graph, "an input is too large to copy");
  return bytes / FUSE_ALIGNMENT * FUSE_ALIGNMENT;
}

/// Copies the part of `input` that starts at `from`, from `axis` on. The axes
/// from `dense` on are `bytes` in one piece. Returns the end of the copy.
static char *copyAxes(const FuseOperand *input, int64_t axis, int64_t dense,
                      int64_t bytes, const char *from, char *to) {
  int64_t step = input->strides[axis] * input->elementBytes;
  for (int64_t i = 0; i < input->sizes[axis]; ++i) {
    const char *part = from + i * step;
    if (axis + 1 < dense) {
      to = copyAxes(input, axis + 1, dense, bytes, part, to);
      continue;
    }
    // A transposed f32 matrix should not cost a call for each element.
    if (bytes == sizeof(float))
      memcpy(to, part, sizeof(float));
    else
      memcpy(to, part, bytes);
    to += bytes;
  }
  return to;
}

/// The elements of `input` in row-major order: its own, or a copy at `*room`,
/// which then moves on.
static const void *makeDense(const FuseGraph *graph, const FuseOperand *input,
                             char **room) {
  const char *start =
      input->data ? input->data + input->offset * input->elementBytes : NULL;
  int64_t copyBytes = countCopyBytes(graph, input);
  if (copyBytes == 0)
    return start;
  char *copy = *room;
  *room += copyBytes;
  int64_t bytes;
  int64_t dense = findDenseAxes(input, &bytes);
  copyAxes(input, 0, dense, bytes, start, copy);
  return copy;
}

void fuseRunGraph(FuseGraph *graph, const FuseOperand *inputs,
                  void *const *outputs) {
  int64_t inputDims[graph->inputDimCount + 1];
  int64_t outputDims[graph->outputDimCount + 1];
  FuseCall call = plan(graph, inputs, inputDims, outputDims);

  // The copies of strided inputs come before the graph's own workspace.
  int64_t bytes = call.workspaceBytes;
  for (int64_t i = 0; i < graph->inputCount; ++i)
    if (__builtin_add_overflow(bytes, countCopyBytes(graph, &inputs[i]),
                               &bytes))
      fail(graph, "the inputs are too large to copy");
  FuseWorkspace *workspace =
      checkMemory(graph, fuseTakeWorkspace(workspaces, bytes));
  char *room = workspace->data;
  const void *dense[graph->inputCount + 1];
  for (int64_t i = 0; i < graph->inputCount; ++i)
    dense[i] = makeDense(graph, &inputs[i], &room);

  call.inputs = dense;
  call.outputs = outputs;
  call.workspace = room;
  int32_t status = call.threads > 1 && graph->suitsTeam
                       ? fuseRunWithTeam(graph->code.run, &call)
                       : graph->code.run(&call);
  if (status != FUSE_OK)
    fail(graph, call.message);
  fuseReturnWorkspace(workspaces, workspace);
}
