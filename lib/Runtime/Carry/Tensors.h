// The tensors of a state, and their memory.

#ifndef FUSE_LIB_RUNTIME_CARRY_TENSORS_H
#define FUSE_LIB_RUNTIME_CARRY_TENSORS_H

#include "Fuse/Runtime/Carry.h"

enum { MaxRank = 64 };

typedef enum Owner { Caller, Mapping, Heap } Owner;

typedef struct Memory {
  char *data;
  int64_t bytes;
  Owner owner;
} Memory;

/// A cache lies in its memory as if it had `capacity` positions. Those beyond
/// its length are 0.
typedef struct Tensor {
  const FuseCarried *carried;
  size_t rank;
  bool hasValue;
  int64_t *dims;
  int64_t capacity;
  Memory memory;
  /// Where a replaced tensor's next value goes.
  Memory spare;
  /// Its parts of the call's arrays: the input's dimensions, then for a cache
  /// those of its memory and its new length, and else those of the output.
  int64_t *inputDims, *memoryDims, *length, *outputDims;
} Tensor;

struct FuseCarry {
  const FuseCarriedCode *code;
  Tensor *tensors;
  /// By port, or null for one that is not carried.
  Tensor **ofInput, **ofOutput;
  Tensor **caches;
  /// The arrays of a call, as the entry takes them.
  int64_t *inputDims, *outputDims, *lengths;
  const void **inputs;
  void **outputs;
  /// Room for a function that moves all tensors at once.
  Memory *moved;
  /// What this call has overwritten.
  char *saved;
  size_t savedBytes, savedRoom;
  /// Null, or for each row a number that it shares with its copies.
  int64_t *origins;
  bool flag;
};

/// A part of a tensor. The strides are in bytes.
typedef struct Box {
  char *data;
  size_t rank;
  int64_t elementBytes;
  int64_t dims[MaxRank], strides[MaxRank];
} Box;

/// The size of memory for `capacity` positions, or -1 if that overflows. Only a
/// cache has a capacity.
int64_t fuseCountBytes(const Tensor *tensor, const int64_t *dims,
                       int64_t capacity);

/// Gives zeroed pages to each that asks for `bytes`, or fails for all.
bool fuseMapTogether(Memory *memories, size_t count);
void fuseReleaseMemory(Memory *memory);

Box fuseGetBox(const Tensor *tensor);
/// The shape of `like`, with its elements one after the other at `data`.
Box fuseGetDenseBox(const Box *like, void *data);
int64_t fuseCountBoxBytes(const Box *box);
void fuseNarrowBox(Box *box, size_t axis, int64_t start, int64_t count);
/// They have one shape. Without `from`, the elements become 0.
void fuseCopyBox(const Box *to, const Box *from);

/// Has `tensor` and its value move to `memory`.
void fuseMoveTensor(Tensor *tensor, Memory memory, int64_t capacity);
/// Clears the positions from `length` to `end`.
void fuseClearPositions(const Tensor *cache, int64_t length, int64_t end);
void fuseDropValue(Tensor *tensor);

/// Puts back what `fuseSavePositions` has copied.
void fuseRestorePositions(FuseCarry *carry);

/// From now on, no row counts as a copy of another.
void fuseForgetOrigins(FuseCarry *carry);

#endif // FUSE_LIB_RUNTIME_CARRY_TENSORS_H
