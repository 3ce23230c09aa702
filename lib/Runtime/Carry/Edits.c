// What can be done to a state between its calls.

#include "Tensors.h"

#include <stdlib.h>
#include <string.h>

static const char *const kNoMemory =
    "cannot allocate the memory of the carried tensors";

void fuseForgetOrigins(FuseCarry *carry) {
  free(carry->origins);
  carry->origins = NULL;
}

const int64_t *fuseCarryGetDims(const FuseCarry *carry, size_t input) {
  const Tensor *tensor = carry->ofInput[input];
  return tensor && tensor->hasValue ? tensor->dims : NULL;
}

void fuseCarryGet(const FuseCarry *carry, size_t input, void *data) {
  Box from = fuseGetBox(carry->ofInput[input]);
  Box to = fuseGetDenseBox(&from, data);
  fuseCopyBox(&to, &from);
}

const char *fuseCarrySet(FuseCarry *carry, size_t input, const int64_t *dims,
                         const void *data) {
  Tensor *tensor = carry->ofInput[input];
  if (!tensor || tensor->carried->kind == FUSE_CARRY_FLAG)
    return "it is no carried tensor";
  int64_t capacity = tensor->length ? dims[tensor->carried->axis] : 0;
  Memory memory = {.bytes = fuseCountBytes(tensor, dims, capacity)};
  if (!fuseMapTogether(&memory, 1))
    return kNoMemory;
  fuseDropValue(tensor);
  for (size_t axis = 0; axis < tensor->rank; ++axis)
    tensor->dims[axis] = dims[axis];
  tensor->hasValue = true;
  tensor->capacity = capacity;
  tensor->memory = (Memory){.data = (char *)data, .owner = Caller};
  fuseMoveTensor(tensor, memory, capacity);
  fuseForgetOrigins(carry);
  return NULL;
}

FuseCarry *fuseCarryCopy(const FuseCarry *carry) {
  size_t count = carry->code->carriedCount;
  FuseCarry *copy = fuseCarryCreate(carry->code);
  for (size_t i = 0; copy && i < count; ++i) {
    const Tensor *tensor = &carry->tensors[i];
    if (tensor->hasValue)
      copy->moved[i].bytes =
          fuseCountBytes(tensor, tensor->dims, tensor->capacity);
  }
  if (!copy || !fuseMapTogether(copy->moved, count)) {
    fuseCarryDestroy(copy);
    return NULL;
  }
  for (size_t i = 0; i < count; ++i) {
    const Tensor *from = &carry->tensors[i];
    Tensor *to = &copy->tensors[i];
    memcpy(to->dims, from->dims, from->rank * sizeof *to->dims);
    to->hasValue = from->hasValue;
    to->capacity = from->capacity;
    to->memory = (Memory){.data = from->memory.data, .owner = Caller};
    fuseMoveTensor(to, copy->moved[i], from->capacity);
  }
  return copy;
}

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

int64_t fuseCarryGetLength(const FuseCarry *carry) {
  int64_t length = 0;
  for (size_t i = 0; i < carry->code->carriedCount; ++i) {
    const Tensor *tensor = &carry->tensors[i];
    int64_t axis = tensor->carried->axis;
    if (tensor->hasValue && axis >= 0 &&
        tensor->carried->kind != FUSE_CARRY_KEPT && tensor->dims[axis] > length)
      length = tensor->dims[axis];
  }
  return length;
}

const char *fuseCarryTruncate(FuseCarry *carry, int64_t length) {
  Tensor *begin = carry->tensors, *end = begin + carry->code->carriedCount;
  int64_t now = fuseCarryGetLength(carry);
  if (length < 0 || length > now)
    return "the length must be from 0 to the state's";
  if (length == 0) {
    for (Tensor *tensor = begin; tensor < end; ++tensor)
      fuseDropValue(tensor);
    fuseForgetOrigins(carry);
  }
  if (length == 0 || length == now)
    return NULL;
  int64_t dropped = now - length;
  for (Tensor *tensor = begin; tensor < end; ++tensor) {
    FuseCarryKind kind = tensor->carried->kind;
    if (kind == FUSE_CARRY_REPLACED || kind == FUSE_CARRY_UPDATED)
      return "it has a tensor that is not appended to, whose earlier values "
             "are gone; keep a copy of the state instead";
    if (kind == FUSE_CARRY_APPENDED &&
        (!tensor->hasValue || tensor->dims[tensor->carried->axis] < dropped))
      return "one of its caches has fewer positions than would be dropped";
  }
  for (Tensor *tensor = begin; tensor < end; ++tensor) {
    if (tensor->carried->kind != FUSE_CARRY_APPENDED)
      continue;
    int64_t *own = &tensor->dims[tensor->carried->axis];
    fuseClearPositions(tensor, *own - dropped, *own);
    *own -= dropped;
  }
  return NULL;
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

/// Where a tensor has the batch: each row takes `width` indices of `axis`.
typedef struct Rows {
  /// -1 if the tensor is the same for all rows, or has no value.
  int64_t axis, width;
} Rows;

/// The first axis that follows a dimension of the other inputs.
static Rows findDynamicRows(const Tensor *tensor) {
  for (size_t axis = 0; tensor->hasValue && axis < tensor->rank; ++axis)
    if (tensor->carried->like[axis] >= 0 && tensor->carried->sizes[axis] > 0 &&
        (int64_t)axis != tensor->carried->axis)
      return (Rows){axis, tensor->carried->sizes[axis]};
  return (Rows){-1, 1};
}

/// If the batch `isFixed`, it is the first axis but for that of positions.
static Rows findRows(const Tensor *tensor, bool isFixed) {
  if (!isFixed)
    return findDynamicRows(tensor);
  size_t axis = tensor->carried->axis == 0;
  return (Rows){tensor->hasValue && axis < tensor->rank ? (int64_t)axis : -1,
                1};
}

/// Whether a tensor in which no batch was found may have one all the same: it
/// is a cache, or has a size that nothing explains.
static bool mayHideRows(const Tensor *tensor) {
  const FuseCarried *carried = tensor->carried;
  bool may = tensor->length && tensor->rank > 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis)
    may |= carried->sizes[axis] == 0 && (int64_t)axis != carried->axis;
  return may && tensor->hasValue;
}

static Box getRow(Box box, Rows layout, int64_t row) {
  fuseNarrowBox(&box, layout.axis, row * layout.width, layout.width);
  return box;
}

static void copyRow(Box to, int64_t target, Box from, int64_t source,
                    Rows layout) {
  to = getRow(to, layout, target);
  from = getRow(from, layout, source);
  fuseCopyBox(&to, &from);
}

typedef struct Reordering {
  const int64_t *rows;
  int64_t count;
  bool isFixed;
} Reordering;

static const char *resize(FuseCarry *carry, Reordering how) {
  size_t count = carry->code->carriedCount;
  for (size_t i = 0; i < count; ++i) {
    const Tensor *tensor = &carry->tensors[i];
    Rows layout = findRows(tensor, how.isFixed);
    int64_t dims[MaxRank];
    memcpy(dims, tensor->dims, tensor->rank * sizeof *dims);
    carry->moved[i] = (Memory){0};
    if (layout.axis < 0)
      continue;
    if (__builtin_mul_overflow(how.count, layout.width, &dims[layout.axis]))
      return kNoMemory;
    carry->moved[i].bytes = fuseCountBytes(tensor, dims, tensor->capacity);
  }
  if (!fuseMapTogether(carry->moved, count))
    return kNoMemory;
  for (size_t i = 0; i < count; ++i) {
    Tensor *tensor = &carry->tensors[i];
    Rows layout = findRows(tensor, how.isFixed);
    if (layout.axis < 0)
      continue;
    Box from = fuseGetBox(tensor);
    Memory old = tensor->memory;
    tensor->memory = carry->moved[i];
    tensor->dims[layout.axis] = how.count * layout.width;
    for (int64_t row = 0; row < how.count; ++row)
      copyRow(fuseGetBox(tensor), row, from, how.rows[row], layout);
    fuseReleaseMemory(&old);
  }
  return NULL;
}

/// Beams of one input have the same caches of cross-attention.
static bool changes(const FuseCarry *carry, const Tensor *tensor,
                    Reordering how, int64_t row) {
  const int64_t *origins = carry->origins;
  return origins && tensor->carried->kind == FUSE_CARRY_KEPT
             ? origins[how.rows[row]] != origins[row]
             : how.rows[row] != row;
}

/// Copies only the rows that change. One that is both read and overwritten goes
/// by way of `scratch`, where `isStashed` marks it.
static void permute(const FuseCarry *carry, const Tensor *tensor,
                    Reordering how, bool *isStashed, void *scratch) {
  Rows layout = findRows(tensor, how.isFixed);
  if (layout.axis < 0)
    return;
  Box box = fuseGetBox(tensor), stash = fuseGetDenseBox(&box, scratch);
  memset(isStashed, 0, how.count);
  for (int64_t row = 0; row < how.count; ++row) {
    int64_t source = how.rows[row];
    if (source < row && !isStashed[source] &&
        changes(carry, tensor, how, row) &&
        changes(carry, tensor, how, source)) {
      copyRow(stash, source, box, source, layout);
      isStashed[source] = true;
    }
  }
  for (int64_t row = 0; row < how.count; ++row)
    if (changes(carry, tensor, how, row))
      copyRow(box, row, isStashed[how.rows[row]] ? stash : box, how.rows[row],
              layout);
}

static const char *permuteAll(FuseCarry *carry, Reordering how) {
  Tensor *begin = carry->tensors, *end = begin + carry->code->carriedCount;
  int64_t most = 0;
  for (Tensor *tensor = begin; tensor < end; ++tensor) {
    Box box = fuseGetBox(tensor);
    if (tensor->hasValue && fuseCountBoxBytes(&box) > most)
      most = fuseCountBoxBytes(&box);
  }
  char *scratch = malloc(most + how.count + 1);
  if (!scratch)
    return kNoMemory;
  for (Tensor *tensor = begin; tensor < end; ++tensor)
    permute(carry, tensor, how, (bool *)scratch + most, scratch);
  free(scratch);
  return NULL;
}

const char *fuseCarryReorder(FuseCarry *carry, const int64_t *rows,
                             int64_t count) {
  Tensor *begin = carry->tensors, *end = begin + carry->code->carriedCount;
  Reordering how = {rows, count, /*isFixed=*/true};
  for (Tensor *tensor = begin; tensor < end; ++tensor)
    how.isFixed &= findDynamicRows(tensor).axis < 0;
  int64_t batch = -1;
  for (Tensor *tensor = begin; tensor < end; ++tensor) {
    Rows layout = findRows(tensor, how.isFixed);
    if (layout.axis < 0 && mayHideRows(tensor))
      return "the model does not tie all of its tensors to one batch; use get "
             "and set instead";
    if (layout.axis < 0)
      continue;
    if (batch < 0)
      batch = tensor->dims[layout.axis] / layout.width;
    if (tensor->dims[layout.axis] != batch * layout.width)
      return "its tensors differ in their number of rows";
  }
  if (batch < 0)
    return "it has no rows yet";
  if (count < 0 || (how.isFixed && count != batch))
    return "the model has a fixed batch, so their number must stay";
  for (int64_t i = 0; i < count; ++i)
    if (rows[i] < 0 || rows[i] >= batch)
      return "one of them is not a row of its batch";

  int64_t *origins = calloc(count + 1, sizeof *origins);
  const char *why = !origins         ? kNoMemory
                    : count == batch ? permuteAll(carry, how)
                                     : resize(carry, how);
  if (why) {
    free(origins);
    return why;
  }
  for (int64_t i = 0; i < count; ++i)
    origins[i] = carry->origins ? carry->origins[rows[i]] : rows[i];
  free(carry->origins);
  carry->origins = origins;
  return NULL;
}
