// From the words of a call to one of oneDNN's primitives.

#ifndef FUSE_LIB_RUNTIME_DNNL_PRIMITIVE_H
#define FUSE_LIB_RUNTIME_DNNL_PRIMITIVE_H

#include "Fuse/Runtime/DNNL.h"
#include "Versions.h"

#include <stdbool.h>

enum { MaxOperands = FUSE_DNNL_NUM_OPERANDS + FUSE_DNNL_MAX_POST_OPS };

/// Absent if its rank is 0.
typedef struct Operand {
  int rank;
  /// What oneDNN calls it: a `DNNL_ARG_*`.
  int role;
  enum FuseDnnlElement element;
  int64_t offset;
  const int64_t *sizes, *strides;
} Operand;

int64_t fuseDnnlGetElementBytes(const Operand *operand);

/// Points into the words that it was read from.
typedef struct Request {
  /// All but the addresses, which follow.
  const int64_t *words;
  size_t numWords;
  int64_t kind, parameter, numPostOps;
  const int64_t *postOps;
  Operand operands[MaxOperands];
  int numOperands;
  /// For each spatial axis of a convolution.
  const int64_t *strides, *dilations, *pads;
} Request;

/// Fails on words of another version, or beyond the limits.
bool fuseDnnlReadRequest(Request *request, const int64_t *words);

typedef struct Primitive {
  dnnl_primitive_desc_t choice;
  /// Null until it is generated from `choice`.
  dnnl_primitive_t code;
  /// As the primitive reads them.
  Layout layouts[MaxOperands];
  /// How the caller has the weights, if they must be reordered.
  Layout givenWeights;
  ConstLayout scratch;
  int64_t scratchBytes;
  /// Of its fastest run so far, or 0.
  _Atomic int64_t leastNanoseconds;
} Primitive;

/// Has oneDNN choose an implementation. `primitive` starts as zeros, and needs
/// `fuseDnnlDestroy` even after a failure.
dnnl_status_t fuseDnnlChoose(Primitive *primitive, dnnl_engine_t engine,
                             const Request *request);
void fuseDnnlDestroy(Primitive *primitive);

typedef struct Argument {
  int role;
  ConstLayout layout;
  void *address;
} Argument;

/// Runs `code` to its end.
dnnl_status_t fuseDnnlExecute(dnnl_primitive_t code, dnnl_engine_t engine,
                              const Argument *arguments, int count);

/// Copies `source`, in the layout `from`, to `copy`, in the layout `to`.
dnnl_status_t fuseDnnlCopy(dnnl_engine_t engine, ConstLayout from,
                           const void *source, ConstLayout to, void *copy);

/// A status that creating a primitive never has otherwise.
#define FUSE_DNNL_INEXACT dnnl_not_required

/// Gives `primitive` its code. A product of bytes then runs on its worst case,
/// since what oneDNN saturates or rounds depends on its version and the CPU.
dnnl_status_t fuseDnnlGenerate(Primitive *primitive, dnnl_engine_t engine,
                               const Request *request);

#endif // FUSE_LIB_RUNTIME_DNNL_PRIMITIVE_H
