// Blocks that grow as a call needs. A model's state keeps those of one call, so
// that later calls of no larger sizes allocate only their outputs.

#include "Fuse/Runtime/Heap.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct Block {
  /// From `posix_memalign`, since callers `free` what is handed over.
  void *data;
  int64_t bytes;
} Block;

struct FuseHeap {
  Block scratch;
  Block *blocks;
  int64_t count;
};

typedef _Atomic(FuseHeap *) Idle;

static void destroyHeap(FuseHeap *heap) {
  if (!heap)
    return;
  for (int64_t i = 0; i < heap->count; ++i)
    free(heap->blocks[i].data);
  free(heap->scratch.data);
  free(heap->blocks);
  free(heap);
}

static void *createIdle(void) { return calloc(1, sizeof(Idle)); }

static void destroyIdle(void *part) {
  destroyHeap(atomic_load((Idle *)part));
  free(part);
}

/// Puts `heap` in the call's state, and returns what was there. Without a
/// state it returns `heap`.
static FuseHeap *exchange(const FuseCall *call, FuseHeap *heap) {
  static const FuseLibrary owner = {createIdle, destroyIdle};
  Idle *idle = call->state ? fuseGetLibraryState(call->state, &owner) : NULL;
  return idle ? atomic_exchange(idle, heap) : heap;
}

/// Makes `*heap` one with at least `count` blocks.
static bool openHeap(const FuseCall *call, FuseHeap **heap, int64_t count) {
  if (!*heap)
    *heap = exchange(call, NULL);
  if (!*heap)
    *heap = calloc(1, sizeof **heap);
  FuseHeap *own = *heap;
  if (!own || own->count >= count)
    return own != NULL;
  Block *blocks = realloc(own->blocks, count * sizeof *blocks);
  if (!blocks)
    return false;
  memset(blocks + own->count, 0, (count - own->count) * sizeof *blocks);
  own->blocks = blocks;
  own->count = count;
  return true;
}

/// Grows by half at least, so that a tensor that gains a row in each iteration
/// is rarely allocated. Even an empty block has an address of its own.
static bool grow(Block *block, int64_t bytes) {
  if (bytes < 0)
    return false;
  if (block->data && block->bytes >= bytes)
    return true;
  int64_t least = block->bytes + block->bytes / 2 + 1;
  free(block->data);
  *block = (Block){NULL, bytes > least ? bytes : least};
  if (posix_memalign(&block->data, FUSE_ALIGNMENT, block->bytes) == 0)
    return true;
  *block = (Block){NULL, 0};
  return false;
}

static int32_t refuse(FuseCall *call) {
  call->message = "cannot allocate a tensor of the size that the data asks for";
  return FUSE_OUT_OF_MEMORY;
}

static bool isHeld(const Block *block, void *const *held, int64_t count) {
  for (int64_t i = 0; block->data && i < count; ++i)
    if (held[i] == block->data)
      return true;
  return false;
}

int32_t fuseReserve(FuseCall *call, FuseHeap **heap, int64_t block,
                    int64_t bytes, void *const *held, int64_t count,
                    void **memory) {
  if (!openHeap(call, heap, block + count + 1))
    return refuse(call);
  Block *chosen = &(*heap)->blocks[block];
  while (isHeld(chosen, held, count))
    ++chosen;
  if (!grow(chosen, bytes))
    return refuse(call);
  *memory = chosen->data;
  return FUSE_OK;
}

int32_t fuseLaunchWithHeap(FuseCall *call, FuseHeap **heap, int64_t kernel,
                           FuseTask task, const void *arguments, int64_t tasks,
                           int64_t scratchBytes, int64_t flops, int64_t bytes) {
  int64_t total = 0;
  if (__builtin_mul_overflow(scratchBytes, call->threads, &total) ||
      !openHeap(call, heap, 0) || !grow(&(*heap)->scratch, total))
    return refuse(call);
  FuseCall launch = *call;
  launch.workspace = (*heap)->scratch.data;
  int32_t status = fuseLaunch(&launch, kernel, task, arguments, tasks,
                              scratchBytes, flops, bytes);
  call->message = launch.message;
  return status;
}

int32_t fuseHandOver(FuseCall *call, FuseHeap **heap, int64_t block,
                     int64_t output) {
  Block *given = &(*heap)->blocks[block];
  *(void **)call->outputs[output] = given->data;
  *given = (Block){NULL, 0};
  return FUSE_OK;
}

int32_t fuseReturnHeap(FuseCall *call, FuseHeap **heap) {
  if (*heap)
    destroyHeap(exchange(call, *heap));
  *heap = NULL;
  return FUSE_OK;
}
