// The functions through which generated code runs oneDNN's primitives.

#ifndef FUSE_RUNTIME_DNNL_H
#define FUSE_RUNTIME_DNNL_H

#include "Fuse/Runtime/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FUSE_DNNL_VERSION 1
#define FUSE_DNNL_MAX_RANK 6
#define FUSE_DNNL_ELEMENT_FACTOR 256
#define FUSE_DNNL_SMALL_S8_LIMIT 64
/// The spatial axes of a convolution.
#define FUSE_DNNL_MAX_AXES 3
#define FUSE_DNNL_MAX_POST_OPS 32
/// How many primitives a model keeps. The least recently used one makes room.
#define FUSE_DNNL_CACHE_SIZE 256

/// A call's arguments are 64-bit words:
///
///   1. The header, in this order.
///   2. A `FuseDnnlPostOp` for each post-op.
///   3. A layout for each `FuseDnnlOperand`, then for each binary post-op. It
///      is 0 for an absent operand. Else it is its rank plus its
///      `FuseDnnlElement` times `FUSE_DNNL_ELEMENT_FACTOR`, and then its
///      offset, sizes and strides, counted in elements.
///   4. For a convolution, the stride of each spatial axis, then each dilation,
///      then each leading pad. Its layouts are those of `dnnl.convolution`.
///   5. The address of each operand that is present, in the same order.
enum FuseDnnlHeader {
  FUSE_DNNL_WORD_VERSION,
  FUSE_DNNL_WORD_KIND,
  /// For a matmul or a convolution, whether the weights never change. For a
  /// layer norm, the bits of its f32 epsilon. For a softmax, its axis.
  FUSE_DNNL_WORD_PARAMETER,
  FUSE_DNNL_WORD_NUM_POST_OPS,
  FUSE_DNNL_HEADER_WORDS,
};

enum FuseDnnlKind {
  FUSE_DNNL_MATMUL,
  FUSE_DNNL_LAYER_NORM,
  FUSE_DNNL_SOFTMAX,
  FUSE_DNNL_CONVOLUTION,
};

enum FuseDnnlOperand {
  FUSE_DNNL_SRC,
  FUSE_DNNL_WEIGHTS,
  FUSE_DNNL_BIAS,
  FUSE_DNNL_SCALE,
  FUSE_DNNL_SHIFT,
  FUSE_DNNL_DST,
  FUSE_DNNL_NUM_OPERANDS,
};

/// The values of `dnnl::Element`.
enum FuseDnnlElement {
  FUSE_DNNL_F32,
  FUSE_DNNL_BF16,
  FUSE_DNNL_S32,
  FUSE_DNNL_U8,
  FUSE_DNNL_S8,
  /// From -64 to 64, so that two products with a byte fit 16 bits.
  FUSE_DNNL_SMALL_S8,
  FUSE_DNNL_NUM_ELEMENTS,
};

/// The values of `dnnl::PostOp`. Those up to `FUSE_DNNL_DIV` are binary.
enum FuseDnnlPostOp {
  FUSE_DNNL_ADD,
  FUSE_DNNL_SUB,
  FUSE_DNNL_MUL,
  FUSE_DNNL_DIV,
  FUSE_DNNL_ELU0,
  FUSE_DNNL_GELU_ERF,
  FUSE_DNNL_GELU_TANH,
  FUSE_DNNL_SILU,
  FUSE_DNNL_SIGMOID,
  FUSE_DNNL_TANH,
  FUSE_DNNL_ABS,
  FUSE_DNNL_SQUARE,
  FUSE_DNNL_SQRT,
  FUSE_DNNL_NUM_POST_OPS,
};

/// A `FuseLibraryPlan`. Creates the primitive, and reads no address.
int32_t fuseDnnlPlan(FuseCall *call, const int64_t *arguments,
                     int64_t scratchOffset);

/// A `FuseLibraryRun`. Its first use of constant weights reorders them.
int32_t fuseDnnlRun(FuseCall *call, const int64_t *arguments,
                    int64_t scratchOffset, int64_t kernel);

/// Returns null if oneDNN has an optimized implementation on this machine whose
/// integer sums are exact, and else why not. Reads no address.
const char *fuseDnnlCheck(const int64_t *arguments);

/// As 10000 * major + 100 * minor + patch, or 0 in a build without oneDNN.
int64_t fuseDnnlGetLibraryVersion(void);

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_DNNL_H
