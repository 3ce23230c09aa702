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
  int64_t offset;
  const int64_t *sizes, *strides;
} Operand;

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
  /// Null until the cache generates it from `choice`.
  dnnl_primitive_t code;
  /// As the primitive reads them.
  Layout layouts[MaxOperands];
  /// How the caller has the weights, if they must be reordered.
  Layout givenWeights;
  ConstLayout scratch;
  int64_t scratchBytes;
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

#endif // FUSE_LIB_RUNTIME_DNNL_PRIMITIVE_H
