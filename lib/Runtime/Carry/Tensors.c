// Lays a state out, maps its memory, and copies parts of its tensors.

#include "Tensors.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t sum(const size_t *numbers, size_t count) {
  size_t total = 0;
  while (count-- > 0)
    total += numbers[count];
  return total;
}

/// Points each tensor at its parts of the arrays. `values` has room for the
/// dimensions of all.
static void placeTensors(FuseCarry *carry, int64_t *values) {
  const FuseCarriedCode *code = carry->code;
  for (size_t i = 0; i < code->carriedCount; ++i) {
    const FuseCarried *carried = &code->carried[i];
    Tensor *tensor = carry->ofInput[carried->input] = &carry->tensors[i];
    *tensor = (Tensor){.carried = carried,
                       .rank = code->inputRanks[carried->input],
                       .dims = values};
    values += tensor->rank;
    if (carried->output >= 0)
      carry->ofOutput[carried->output] = tensor;
  }
  int64_t *dims = carry->inputDims;
  for (size_t i = 0; i < code->inputCount; dims += code->inputRanks[i++])
    if (carry->ofInput[i])
      carry->ofInput[i]->inputDims = dims;
  for (size_t i = 0, caches = 0; i < code->carriedCount; ++i) {
    Tensor *tensor = &carry->tensors[i];
    if (!fuseIsCache(tensor->carried->kind))
      continue;
    tensor->memoryDims = dims;
    dims += tensor->rank;
    tensor->length = &carry->lengths[caches];
    carry->caches[caches++] = tensor;
  }
  dims = carry->outputDims;
  for (size_t i = 0; i < code->outputCount; ++i) {
    Tensor *tensor = carry->ofOutput[i];
    if (tensor && tensor->length)
      continue;
    if (tensor)
      tensor->outputDims = dims;
    dims += code->outputRanks[i];
  }
}

FuseCarry *fuseCarryCreate(const FuseCarriedCode *code) {
  size_t inputs = code->inputCount, outputs = code->outputCount,
         count = code->carriedCount;
  size_t inputDims = sum(code->inputRanks, inputs),
         outputDims = sum(code->outputRanks, outputs);
  size_t words =
      2 * inputs + 2 * outputs + 3 * count + 3 * inputDims + outputDims;
  FuseCarry *carry =
      calloc(1, sizeof *carry + count * (sizeof(Tensor) + sizeof(Memory)) +
                    words * sizeof(int64_t));
  if (!carry)
    return NULL;
  carry->code = code;
  carry->tensors = (Tensor *)(carry + 1);
  carry->moved = (Memory *)(carry->tensors + count);
  carry->ofInput = (Tensor **)(carry->moved + count);
  carry->ofOutput = carry->ofInput + inputs;
  carry->caches = carry->ofOutput + outputs;
  carry->inputs = (const void **)(carry->caches + count);
  carry->outputs = (void **)(carry->inputs + inputs + count);
  carry->lengths = (int64_t *)(carry->outputs + outputs);
  carry->inputDims = carry->lengths + count;
  carry->outputDims = carry->inputDims + 2 * inputDims;
  placeTensors(carry, carry->outputDims + outputDims);
  return carry;
}

void fuseCarryDestroy(FuseCarry *carry) {
  if (!carry)
    return;
  for (size_t i = 0; i < carry->code->carriedCount; ++i)
    fuseDropValue(&carry->tensors[i]);
  free(carry->saved);
  free(carry->origins);
  free(carry);
}

static int64_t getExtent(const Tensor *tensor, const int64_t *dims,
                         int64_t capacity, size_t axis) {
  return tensor->length && (int64_t)axis == tensor->carried->axis ? capacity
                                                                  : dims[axis];
}

int64_t fuseCountBytes(const Tensor *tensor, const int64_t *dims,
                       int64_t capacity) {
  int64_t bytes = tensor->carried->elementBytes;
  bool isEmpty = false;
  for (size_t axis = 0; axis < tensor->rank; ++axis) {
    int64_t extent = getExtent(tensor, dims, capacity, axis);
    isEmpty |= extent == 0;
    if (extent < 0 || (extent && __builtin_mul_overflow(bytes, extent, &bytes)))
      return -1;
  }
  return isEmpty ? 0 : bytes;
}

/// One mapping gets huge pages even if each tensor is small, and wastes less
/// than one of them. Each tensor unmaps its own pages.
bool fuseMapTogether(Memory *memories, size_t count) {
  int64_t page = sysconf(_SC_PAGESIZE), total = 0;
  Memory *last = NULL;
  for (Memory *memory = memories; memory < memories + count; ++memory) {
    if (memory->bytes < 0 || memory->bytes > INT64_MAX / 2 - total)
      return false;
    memory->bytes = (memory->bytes + page - 1) / page * page;
    total += memory->bytes;
    last = memory->bytes ? memory : last;
  }
  if (!last)
    return true;
  char *data = fuseAllocate(total);
  if (!data)
    return false;
  last->bytes += fuseCountMappedBytes(total) - total;
  for (Memory *memory = memories; memory < memories + count; ++memory) {
    if (memory->bytes)
      *memory = (Memory){data, memory->bytes, Mapping};
    data += memory->bytes;
  }
  return true;
}

void fuseReleaseMemory(Memory *memory) {
  if (memory->owner == Mapping)
    munmap(memory->data, memory->bytes);
  else if (memory->owner == Heap)
    free(memory->data);
  *memory = (Memory){0};
}

Box fuseGetBox(const Tensor *tensor) {
  Box box;
  box.data = tensor->memory.data;
  box.rank = tensor->rank;
  int64_t stride = box.elementBytes = tensor->carried->elementBytes;
  for (size_t axis = box.rank; axis-- > 0;) {
    box.dims[axis] = tensor->dims[axis];
    box.strides[axis] = stride;
    stride *= getExtent(tensor, tensor->dims, tensor->capacity, axis);
  }
  return box;
}

Box fuseGetDenseBox(const Box *like, void *data) {
  Box box = *like;
  box.data = data;
  int64_t stride = box.elementBytes;
  for (size_t axis = box.rank; axis-- > 0; stride *= box.dims[axis])
    box.strides[axis] = stride;
  return box;
}

int64_t fuseCountBoxBytes(const Box *box) {
  int64_t bytes = box->elementBytes;
  for (size_t axis = 0; axis < box->rank; ++axis)
    bytes *= box->dims[axis];
  return bytes;
}

void fuseNarrowBox(Box *box, size_t axis, int64_t start, int64_t count) {
  if (box->data)
    box->data += start * box->strides[axis];
  box->dims[axis] = count;
}

/// Copies `run` bytes for each index of the axes from `axis` to `end`.
static void copyRuns(const Box *to, char *target, const Box *from,
                     const char *source, size_t axis, size_t end, int64_t run) {
  if (axis == end && from)
    memcpy(target, source, run);
  else if (axis == end)
    memset(target, 0, run);
  for (int64_t i = 0; axis < end && i < to->dims[axis]; ++i)
    copyRuns(to, target + i * to->strides[axis], from,
             from ? source + i * from->strides[axis] : NULL, axis + 1, end,
             run);
}

void fuseCopyBox(const Box *to, const Box *from) {
  if (fuseCountBoxBytes(to) == 0)
    return;
  size_t end = to->rank;
  int64_t run = to->elementBytes;
  while (end > 0 && to->strides[end - 1] == run &&
         (!from || from->strides[end - 1] == run))
    run *= to->dims[--end];
  copyRuns(to, to->data, from, from ? from->data : NULL, 0, end, run);
}

void fuseMoveTensor(Tensor *tensor, Memory memory, int64_t capacity) {
  Tensor old = *tensor;
  tensor->memory = memory;
  tensor->capacity = capacity;
  if (old.hasValue) {
    Box to = fuseGetBox(tensor), from = fuseGetBox(&old);
    fuseCopyBox(&to, &from);
  }
  fuseReleaseMemory(&old.memory);
}

void fuseClearPositions(const Tensor *cache, int64_t length, int64_t end) {
  Box box = fuseGetBox(cache);
  fuseNarrowBox(&box, cache->carried->axis, length, end - length);
  fuseCopyBox(&box, NULL);
}

void fuseDropValue(Tensor *tensor) {
  fuseReleaseMemory(&tensor->memory);
  fuseReleaseMemory(&tensor->spare);
  tensor->hasValue = false;
}
