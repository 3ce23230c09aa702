// Generates a primitive's code, and shows that its integer sums are exact.

#include "Primitive.h"

#include <string.h>

enum { Src, Weights, Reordered, Dst, Scratch, NumBuffers };

/// Multiplies matrices that are `input` and `weight` throughout, except for
/// their first elements, which are made odd. The first sum is then as large as
/// any can be, and odd, so saturation and rounding to f32 both change it.
static dnnl_status_t tryExtremes(const Primitive *primitive,
                                 dnnl_engine_t engine, int64_t depth, int input,
                                 int weight) {
  ConstLayout read = primitive->layouts[FUSE_DNNL_WEIGHTS];
  ConstLayout given = primitive->givenWeights ? primitive->givenWeights : read;
  ConstLayout layouts[NumBuffers] = {primitive->layouts[FUSE_DNNL_SRC], given,
                                     read, primitive->layouts[FUSE_DNNL_DST],
                                     primitive->scratch};
  char *data[NumBuffers];
  int64_t bytes[NumBuffers];
  dnnl_status_t status = dnnl_success;
  for (int i = 0; i < NumBuffers; ++i) {
    bytes[i] = (int64_t)dnnl_memory_desc_get_size(layouts[i]);
    data[i] = fuseAllocate(bytes[i]);
    if (!data[i])
      status = dnnl_out_of_memory;
  }

  if (!status) {
    memset(data[Src], input, bytes[Src]);
    memset(data[Weights], weight, bytes[Weights]);
    data[Src][0] |= 1;
    data[Weights][0] |= 1;
    status = fuseDnnlCopy(engine, given, data[Weights], read, data[Reordered]);
  }
  Argument arguments[] = {
      {DNNL_ARG_SRC, layouts[Src], data[Src]},
      {DNNL_ARG_WEIGHTS, read, data[Reordered]},
      {DNNL_ARG_DST, layouts[Dst], data[Dst]},
      {DNNL_ARG_SCRATCHPAD, layouts[Scratch], data[Scratch]}};
  if (!status)
    status = fuseDnnlExecute(primitive->code, engine, arguments,
                             primitive->scratchBytes ? 4 : 3);
  uint32_t exact = (uint32_t)((depth - 1) * input * weight +
                              (int64_t)(input | 1) * (weight | 1));
  if (!status && memcmp(data[Dst], &exact, sizeof exact) != 0)
    status = FUSE_DNNL_INEXACT;
  for (int i = 0; i < NumBuffers; ++i)
    fuseRelease(data[i], bytes[i]);
  return status;
}

dnnl_status_t fuseDnnlGenerate(Primitive *primitive, dnnl_engine_t engine,
                               const Request *request) {
  dnnl_status_t status =
      dnnl_primitive_create(&primitive->code, primitive->choice);
  const Operand *src = &request->operands[FUSE_DNNL_SRC];
  if (status || request->operands[FUSE_DNNL_DST].element != FUSE_DNNL_S32)
    return status;

  int64_t depth = src->sizes[src->rank - 1];
  int weight =
      request->operands[FUSE_DNNL_WEIGHTS].element == FUSE_DNNL_SMALL_S8
          ? -FUSE_DNNL_SMALL_S8_LIMIT
          : INT8_MIN;
  if (src->element == FUSE_DNNL_U8)
    return tryExtremes(primitive, engine, depth, UINT8_MAX, weight);
  // oneDNN may shift a signed input by 128, which makes its other end the
  // worst.
  status = tryExtremes(primitive, engine, depth, INT8_MIN, weight);
  return status ? status
                : tryExtremes(primitive, engine, depth, INT8_MAX, weight);
}
