// Stands between a caller and an entry that carries tensors. The caller's
// arrays are `whole` if they have the carried ports too.

#include "Tensors.h"

#include <stdlib.h>

/// `plan` is told of room for any length, since it is what tells the length.
static const int64_t kPlannedCapacity = INT64_C(1) << 31;

/// Moving a cache costs about as much as reading it three times. With an eighth
/// to spare, that is 24 positions' worth for each new one.
static int64_t chooseCapacity(int64_t length) {
  enum { LeastSpare = 256 };
  return length + (length / 8 > LeastSpare ? length / 8 : LeastSpare);
}

static void copyDims(int64_t *to, const int64_t *from, size_t rank) {
  for (size_t axis = 0; axis < rank; ++axis)
    to[axis] = from[axis];
}

static int32_t failOnMemory(FuseCall *call) {
  call->message = "cannot allocate the memory of the carried tensors";
  return FUSE_OUT_OF_MEMORY;
}

static bool dependsOnData(const int64_t *dims, size_t rank) {
  while (rank-- > 0)
    if (dims[rank] == -1)
      return true;
  return false;
}

static FuseCall makeInnerCall(FuseCarry *carry, const FuseCall *outer) {
  FuseCall call = *outer;
  call.inputDims = carry->inputDims;
  call.outputDims = carry->outputDims;
  call.inputs = carry->inputs;
  call.outputs = carry->outputs;
  call.cacheLengths = carry->lengths;
  call.carry = carry;
  return call;
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

static void gatherInputDims(FuseCarry *carry, const int64_t *given,
                            bool isWhole) {
  const FuseCarriedCode *code = carry->code;
  int64_t *dims = carry->inputDims;
  for (size_t i = 0; i < code->inputCount; dims += code->inputRanks[i++]) {
    if (!carry->ofInput[i])
      copyDims(dims, given, code->inputRanks[i]);
    if (!carry->ofInput[i] || isWhole)
      given += code->inputRanks[i];
  }
  for (size_t i = 0; i < code->carriedCount; ++i) {
    Tensor *tensor = &carry->tensors[i];
    const FuseCarried *carried = tensor->carried;
    for (size_t axis = 0; !tensor->hasValue && axis < tensor->rank; ++axis) {
      int64_t like = carried->like[axis];
      if (__builtin_mul_overflow(carried->sizes[axis],
                                 like < 0 ? 1 : carry->inputDims[like],
                                 &tensor->dims[axis]))
        tensor->dims[axis] = -1;
    }
    copyDims(tensor->inputDims, tensor->dims, tensor->rank);
    if (tensor->length)
      copyDims(tensor->memoryDims, tensor->dims, tensor->rank);
    if (tensor->length && carried->kind != FUSE_CARRY_UPDATED)
      tensor->memoryDims[carried->axis] = kPlannedCapacity;
  }
}

static void scatterOutputDims(const FuseCarry *carry, int64_t *wanted,
                              bool isWhole) {
  const int64_t *dims = carry->outputDims;
  for (size_t i = 0; i < carry->code->outputCount; ++i) {
    const Tensor *tensor = carry->ofOutput[i];
    size_t rank = carry->code->outputRanks[i];
    bool isCache = tensor && tensor->length;
    if (!tensor || isWhole) {
      copyDims(wanted, isCache ? tensor->inputDims : dims, rank);
      if (isCache)
        wanted[tensor->carried->axis] = *tensor->length;
      wanted += rank;
    }
    dims += isCache ? 0 : rank;
  }
}

static int32_t plan(const FuseCarriedCode *code, FuseCarry *carry,
                    FuseCall *call, bool isWhole) {
  gatherInputDims(carry, call->inputDims, isWhole);
  FuseCall inner = makeInnerCall(carry, call);
  int32_t status = code->plan(&inner);
  call->message = inner.message;
  call->workspaceBytes = inner.workspaceBytes;
  return status;
}

const int64_t *fuseCarryGetPlannedDims(const FuseCarry *carry) {
  return carry->inputDims;
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

/// The capacity that `tensor` must move to for the planned call, or -1.
static int64_t findNewCapacity(const Tensor *tensor, bool isLastCall) {
  FuseCarryKind kind = tensor->carried->kind;
  if (!tensor->length)
    return tensor->hasValue || kind == FUSE_CARRY_FLAG ? -1 : 0;
  if (tensor->hasValue && tensor->memory.owner != Caller &&
      *tensor->length <= tensor->capacity)
    return -1;
  int64_t length = tensor->dims[tensor->carried->axis];
  length = *tensor->length > length ? *tensor->length : length;
  return kind == FUSE_CARRY_APPENDED && !isLastCall ? chooseCapacity(length)
                                                    : length;
}

static bool reserveInputs(FuseCarry *carry, bool isLastCall) {
  size_t count = carry->code->carriedCount;
  bool moves = false;
  for (size_t i = 0; i < count; ++i) {
    const Tensor *tensor = &carry->tensors[i];
    int64_t capacity = findNewCapacity(tensor, isLastCall);
    moves |= capacity >= 0;
    carry->moved[i] = (Memory){
        .bytes =
            capacity < 0 ? 0 : fuseCountBytes(tensor, tensor->dims, capacity)};
  }
  if (moves && !fuseMapTogether(carry->moved, count))
    return false;
  for (size_t i = 0; moves && i < count; ++i) {
    int64_t capacity = findNewCapacity(&carry->tensors[i], isLastCall);
    if (capacity >= 0)
      fuseMoveTensor(&carry->tensors[i], carry->moved[i], capacity);
  }
  return true;
}

/// Sets what the entry takes for the output of a replaced tensor.
static bool reserveOutput(Tensor *tensor, void **place) {
  if (dependsOnData(tensor->outputDims, tensor->rank)) {
    fuseReleaseMemory(&tensor->spare);
    tensor->spare.owner = Heap;
    *place = (void *)&tensor->spare.data;
    return true;
  }
  int64_t bytes = fuseCountBytes(tensor, tensor->outputDims, 0);
  if (bytes < 0 || bytes > INT64_MAX / 2)
    return false;
  if (tensor->spare.owner != Mapping || tensor->spare.bytes < bytes) {
    // One that grows will do so again.
    Memory larger = {.bytes = bytes + bytes / 4};
    if (!fuseMapTogether(&larger, 1))
      return false;
    fuseReleaseMemory(&tensor->spare);
    tensor->spare = larger;
  }
  *place = tensor->spare.data;
  return true;
}

static bool gatherData(FuseCarry *carry, const FuseCall *call, bool isWhole) {
  const FuseCarriedCode *code = carry->code;
  const void *const *given = call->inputs;
  const void **memories = carry->inputs + code->inputCount;
  carry->flag = false;
  for (size_t i = 0; i < code->inputCount; ++i) {
    Tensor *tensor = carry->ofInput[i];
    if (!tensor)
      carry->inputs[i] = *given;
    else if (tensor->carried->kind == FUSE_CARRY_FLAG)
      carry->inputs[i] = &carry->flag;
    else
      carry->inputs[i] = tensor->memory.data;
    given += !tensor || isWhole;
    if (!tensor || !tensor->length)
      continue;
    *memories++ = tensor->memory.data;
    tensor->memoryDims[tensor->carried->axis] = tensor->capacity;
    carry->flag |= tensor->hasValue;
  }
  void *const *wanted = call->outputs;
  void **output = carry->outputs;
  for (size_t i = 0; i < code->outputCount; ++i) {
    Tensor *tensor = carry->ofOutput[i];
    if (!tensor)
      *output++ = *wanted;
    else if (!tensor->length && !reserveOutput(tensor, output++))
      return false;
    wanted += !tensor || isWhole;
  }
  return true;
}

static void commit(Tensor *tensor) {
  FuseCarryKind kind = tensor->carried->kind;
  tensor->hasValue = kind != FUSE_CARRY_FLAG;
  if (tensor->length)
    tensor->dims[tensor->carried->axis] = *tensor->length;
  if (kind != FUSE_CARRY_REPLACED)
    return;
  Memory old = tensor->memory;
  tensor->memory = tensor->spare;
  tensor->spare = old;
  copyDims(tensor->dims, tensor->outputDims, tensor->rank);
}

static void rollBack(Tensor *tensor) {
  int64_t length = tensor->length ? tensor->dims[tensor->carried->axis] : 0;
  if (!tensor->hasValue)
    fuseDropValue(tensor);
  else if (tensor->length && length < *tensor->length)
    fuseClearPositions(tensor, length, *tensor->length);
}

static int32_t run(const FuseCarriedCode *code, FuseCarry *carry,
                   FuseCall *call, bool isWhole) {
  if (!reserveInputs(carry, /*isLastCall=*/isWhole))
    return failOnMemory(call);
  FuseCall inner = makeInnerCall(carry, call);
  int32_t status = !gatherData(carry, call, isWhole) ? failOnMemory(&inner)
                   : code->suitsTeam && call->threads > 1
                       ? fuseRunWithTeam(code->run, &inner)
                       : code->run(&inner);
  call->message = inner.message;
  if (status != FUSE_OK)
    fuseRestorePositions(carry);
  // A first step gives each row tensors of its own.
  else if (!carry->flag)
    fuseForgetOrigins(carry);
  carry->savedBytes = 0;
  for (size_t i = 0; i < code->carriedCount; ++i)
    (status == FUSE_OK ? commit : rollBack)(&carry->tensors[i]);
  return status;
}

//===----------------------------------------------------------------------===//
// Calls without a state
//===----------------------------------------------------------------------===//

static const FuseCarried *findFlag(const FuseCarriedCode *code) {
  for (size_t i = 0; i < code->carriedCount; ++i)
    if (code->carried[i].kind == FUSE_CARRY_FLAG)
      return &code->carried[i];
  return NULL;
}

/// Gives the state the call's own tensors: their data too if there is `data`,
/// and the caches only if `hasCaches`.
static void borrow(FuseCarry *carry, const int64_t *dims,
                   const void *const *data, bool hasCaches) {
  const FuseCarriedCode *code = carry->code;
  for (size_t i = 0; i < code->inputCount; dims += code->inputRanks[i++]) {
    Tensor *tensor = carry->ofInput[i];
    if (!tensor)
      continue;
    tensor->hasValue = hasCaches || !tensor->length;
    copyDims(tensor->dims, dims, tensor->rank);
    tensor->capacity = tensor->length ? dims[tensor->carried->axis] : 0;
    if (data && tensor->hasValue)
      tensor->memory = (Memory){.data = (char *)data[i], .owner = Caller};
  }
}

/// A flag is data, so it leaves open whether the caches count, and how long
/// they become.
static int32_t planWhole(const FuseCarriedCode *code, FuseCarry *carry,
                         FuseCall *call) {
  borrow(carry, call->inputDims, NULL, /*hasCaches=*/true);
  int32_t status = plan(code, carry, call, /*isWhole=*/true);
  if (status == FUSE_OK && findFlag(code)) {
    for (size_t i = 0; i < code->carriedCount; ++i)
      carry->lengths[i] = -1;
    scatterOutputDims(carry, call->outputDims, /*isWhole=*/true);
    int64_t withCaches = call->workspaceBytes;
    borrow(carry, call->inputDims, NULL, /*hasCaches=*/false);
    status = plan(code, carry, call, /*isWhole=*/true);
    if (call->workspaceBytes < withCaches)
      call->workspaceBytes = withCaches;
  } else if (status == FUSE_OK) {
    scatterOutputDims(carry, call->outputDims, /*isWhole=*/true);
  }
  return status;
}

/// Copies the carried outputs to the caller. If that fails, frees all that the
/// call has allocated for it.
static int32_t handOut(FuseCarry *carry, FuseCall *call) {
  const FuseCarriedCode *code = carry->code;
  bool hasAll = true;
  const int64_t *dims = call->outputDims;
  for (size_t i = 0; i < code->outputCount; dims += code->outputRanks[i++]) {
    const Tensor *tensor = carry->ofOutput[i];
    if (!tensor)
      continue;
    void *data = call->outputs[i];
    if (dependsOnData(dims, tensor->rank)) {
      Box box = fuseGetBox(tensor);
      data = *(void **)data = malloc(fuseCountBoxBytes(&box) + 1);
      hasAll &= data != NULL;
    }
    if (data)
      fuseCarryGet(carry, tensor->carried->input, data);
  }
  dims = call->outputDims;
  for (size_t i = 0; i < code->outputCount; dims += code->outputRanks[i++])
    if (!hasAll && dependsOnData(dims, code->outputRanks[i]))
      free(*(void **)call->outputs[i]);
  if (!hasAll)
    return failOnMemory(call);
  scatterOutputDims(carry, call->outputDims, /*isWhole=*/true);
  return FUSE_OK;
}

static int32_t runWhole(const FuseCarriedCode *code, FuseCarry *carry,
                        FuseCall *call) {
  const FuseCarried *flag = findFlag(code);
  borrow(carry, call->inputDims, call->inputs,
         !flag || *(const char *)call->inputs[flag->input]);
  int32_t status = plan(code, carry, call, /*isWhole=*/true);
  if (status == FUSE_OK)
    status = run(code, carry, call, /*isWhole=*/true);
  return status == FUSE_OK ? handOut(carry, call) : status;
}

static int32_t callWhole(int32_t (*function)(const FuseCarriedCode *,
                                             FuseCarry *, FuseCall *),
                         const FuseCarriedCode *code, FuseCall *call) {
  FuseCarry *carry = fuseCarryCreate(code);
  int32_t status = carry ? function(code, carry, call) : failOnMemory(call);
  fuseCarryDestroy(carry);
  return status;
}

int32_t fuseCarryPlan(const FuseCarriedCode *code, FuseCall *call) {
  if (!call->carry)
    return callWhole(planWhole, code, call);
  int32_t status = plan(code, call->carry, call, /*isWhole=*/false);
  if (status == FUSE_OK)
    scatterOutputDims(call->carry, call->outputDims, /*isWhole=*/false);
  return status;
}

int32_t fuseCarryRun(const FuseCarriedCode *code, FuseCall *call) {
  if (!call->carry)
    return callWhole(runWhole, code, call);
  int32_t status = run(code, call->carry, call, /*isWhole=*/false);
  if (status == FUSE_OK)
    scatterOutputDims(call->carry, call->outputDims, /*isWhole=*/false);
  return status;
}
