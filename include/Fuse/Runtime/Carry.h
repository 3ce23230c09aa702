// Carried state: tensors that go from one call's outputs to the next one's
// inputs. docs/decoding.md describes it, and docs/abi.md the entry's side.

#ifndef FUSE_RUNTIME_CARRY_H
#define FUSE_RUNTIME_CARRY_H

#include "Fuse/Runtime/Runtime.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// `#fexec.carried` says what each means.
typedef enum FuseCarryKind {
  FUSE_CARRY_REPLACED,
  FUSE_CARRY_APPENDED,
  FUSE_CARRY_UPDATED,
  FUSE_CARRY_KEPT,
  FUSE_CARRY_FLAG,
} FuseCarryKind;

/// Whether kernels write such a tensor in place.
static inline bool fuseIsCache(FuseCarryKind kind) {
  return kind != FUSE_CARRY_REPLACED && kind != FUSE_CARRY_FLAG;
}

/// The fields of `#fexec.carried`, with -1 for those that it leaves out.
typedef struct FuseCarried {
  FuseCarryKind kind;
  int64_t input, output, axis;
  int64_t elementBytes;
  const int64_t *sizes, *like;
} FuseCarried;

/// An entry that carries tensors. The ports are those of its source.
typedef struct FuseCarriedCode {
  FuseEntryPoint plan, run;
  bool suitsTeam;
  size_t inputCount, outputCount, carriedCount;
  const size_t *inputRanks, *outputRanks;
  /// In the order of the inputs.
  const FuseCarried *carried;
} FuseCarriedCode;

/// An empty state, or null if there is no memory. `code` must outlive it. Only
/// one thread may use it at a time.
FuseCarry *fuseCarryCreate(const FuseCarriedCode *code);
/// Null if there is no memory.
FuseCarry *fuseCarryCopy(const FuseCarry *carry);
/// `carry` may be null.
void fuseCarryDestroy(FuseCarry *carry);

/// These stand for the entry's `plan` and `run`. With a `call->carry`, the call
/// has only the ports that are not carried, and its `run` must follow its
/// `plan`. A `run` that fails leaves the state as it was. Without one, the call
/// has all ports, and the caches are copied in and out. `code` may be another
/// compilation than the state's, if it carries the same tensors in the same
/// way.
int32_t fuseCarryPlan(const FuseCarriedCode *code, FuseCall *call);
int32_t fuseCarryRun(const FuseCarriedCode *code, FuseCall *call);

/// Every dimension of every input, carried or not, in the last `fuseCarryPlan`.
const int64_t *fuseCarryGetPlannedDims(const FuseCarry *carry);

/// The positions in the longest cache.
int64_t fuseCarryGetLength(const FuseCarry *carry);

// These return null, or why they have left the state as it was.

/// Drops the last positions. With 0 the state is as a new one.
const char *fuseCarryTruncate(FuseCarry *carry, int64_t length);
/// Makes row `i` of the batch what row `rows[i]` was.
const char *fuseCarryReorder(FuseCarry *carry, const int64_t *rows,
                             int64_t count);
/// Copies a value for the carried input at this position among all inputs.
const char *fuseCarrySet(FuseCarry *carry, size_t input, const int64_t *dims,
                         const void *data);

/// The dimensions of that input, or null unless it has a value.
const int64_t *fuseCarryGetDims(const FuseCarry *carry, size_t input);
/// Copies that value.
void fuseCarryGet(const FuseCarry *carry, size_t input, void *data);

/// What `fexec.save` calls, with `count` positions for each of `rows`. Returns
/// a `FuseStatus`.
int32_t fuseSavePositions(FuseCall *call, int64_t cache,
                          const int64_t *positions, int64_t rows,
                          int64_t count);

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_CARRY_H
