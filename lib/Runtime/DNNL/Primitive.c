// Reads a request, describes it to oneDNN, and runs the primitive.

#include "Primitive.h"

#include <string.h>

static const int kRoles[FUSE_DNNL_NUM_OPERANDS] = {
    [FUSE_DNNL_SRC] = DNNL_ARG_SRC,     [FUSE_DNNL_WEIGHTS] = DNNL_ARG_WEIGHTS,
    [FUSE_DNNL_BIAS] = DNNL_ARG_BIAS,   [FUSE_DNNL_SCALE] = DNNL_ARG_SCALE,
    [FUSE_DNNL_SHIFT] = DNNL_ARG_SHIFT, [FUSE_DNNL_DST] = DNNL_ARG_DST};

static const dnnl_alg_kind_t kAlgorithms[FUSE_DNNL_NUM_POST_OPS] = {
    [FUSE_DNNL_ADD] = dnnl_binary_add,
    [FUSE_DNNL_SUB] = dnnl_binary_sub,
    [FUSE_DNNL_MUL] = dnnl_binary_mul,
    [FUSE_DNNL_DIV] = dnnl_binary_div,
    [FUSE_DNNL_ELU0] = dnnl_eltwise_elu,
    [FUSE_DNNL_GELU_ERF] = dnnl_eltwise_gelu_erf,
    [FUSE_DNNL_GELU_TANH] = dnnl_eltwise_gelu_tanh,
    [FUSE_DNNL_SILU] = dnnl_eltwise_swish,
    [FUSE_DNNL_SIGMOID] = dnnl_eltwise_logistic,
    [FUSE_DNNL_TANH] = dnnl_eltwise_tanh,
    [FUSE_DNNL_ABS] = dnnl_eltwise_abs,
    [FUSE_DNNL_SQUARE] = dnnl_eltwise_square,
    [FUSE_DNNL_SQRT] = dnnl_eltwise_sqrt};

static const dnnl_data_type_t kTypes[FUSE_DNNL_NUM_ELEMENTS] = {
    [FUSE_DNNL_F32] = dnnl_f32, [FUSE_DNNL_BF16] = dnnl_bf16,
    [FUSE_DNNL_S32] = dnnl_s32, [FUSE_DNNL_U8] = dnnl_u8,
    [FUSE_DNNL_S8] = dnnl_s8,   [FUSE_DNNL_SMALL_S8] = dnnl_s8};

int64_t fuseDnnlGetElementBytes(const Operand *operand) {
  return (int64_t)dnnl_data_type_size(kTypes[operand->element]);
}

static bool readOperand(Request *request, int role) {
  const int64_t *words = request->words + request->numWords;
  int64_t rank = words[0] % FUSE_DNNL_ELEMENT_FACTOR;
  int64_t element = words[0] / FUSE_DNNL_ELEMENT_FACTOR;
  if (words[0] < 0 || rank > FUSE_DNNL_MAX_RANK ||
      element >= FUSE_DNNL_NUM_ELEMENTS)
    return false;
  request->operands[request->numOperands++] =
      rank ? (Operand){(int)rank, role,      (enum FuseDnnlElement)element,
                       words[1],  words + 2, words + 2 + rank}
           : (Operand){0};
  request->numWords += rank ? 2 + 2 * rank : 1;
  return true;
}

static int countAxes(const Request *request) {
  return request->operands[FUSE_DNNL_SRC].rank - 2;
}

static bool readAxes(Request *request) {
  int64_t axes = countAxes(request);
  int weights = request->operands[FUSE_DNNL_WEIGHTS].rank;
  if (axes < 1 || axes > FUSE_DNNL_MAX_AXES ||
      request->operands[FUSE_DNNL_DST].rank != axes + 2 ||
      (weights != axes + 2 && weights != axes + 3))
    return false;
  request->strides = request->words + request->numWords;
  request->dilations = request->strides + axes;
  request->pads = request->dilations + axes;
  request->numWords += 3 * axes;
  return true;
}

bool fuseDnnlReadRequest(Request *request, const int64_t *words) {
  if (words[FUSE_DNNL_WORD_VERSION] != FUSE_DNNL_VERSION)
    return false;
  request->words = words;
  request->kind = words[FUSE_DNNL_WORD_KIND];
  request->parameter = words[FUSE_DNNL_WORD_PARAMETER];
  request->numPostOps = words[FUSE_DNNL_WORD_NUM_POST_OPS];
  request->postOps = words + FUSE_DNNL_HEADER_WORDS;
  request->numWords = FUSE_DNNL_HEADER_WORDS + request->numPostOps;
  request->numOperands = 0;
  if (request->numPostOps < 0 || request->numPostOps > FUSE_DNNL_MAX_POST_OPS)
    return false;

  for (int operand = 0; operand < FUSE_DNNL_NUM_OPERANDS; ++operand)
    if (!readOperand(request, kRoles[operand]))
      return false;
  for (int i = 0; i < request->numPostOps; ++i) {
    int64_t postOp = request->postOps[i];
    if (postOp < 0 || postOp >= FUSE_DNNL_NUM_POST_OPS ||
        (postOp <= FUSE_DNNL_DIV &&
         !readOperand(request,
                      DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1)))
      return false;
  }
  return request->operands[FUSE_DNNL_SRC].rank &&
         request->operands[FUSE_DNNL_DST].rank &&
         (request->kind != FUSE_DNNL_CONVOLUTION || readAxes(request));
}

/// Where oneDNN lists a dimension. Whatever their strides, it takes images as
/// [batch, channels, axes...] and their weights as [groups, out, in, axes...].
static int placeDimension(const Request *request, const Operand *operand,
                          int dimension) {
  if (request->kind != FUSE_DNNL_CONVOLUTION || operand->rank == 1)
    return dimension;
  if (operand->role == DNNL_ARG_WEIGHTS) {
    int axes = countAxes(request);
    return dimension > axes    ? dimension - axes - 1
           : dimension == axes ? operand->rank - axes - 1
                               : operand->rank - axes + dimension;
  }
  return dimension == operand->rank - 1 ? 1 : dimension + (dimension > 0);
}

/// The stride of a dimension of size 1 addresses nothing, but oneDNN recognizes
/// a layout only if it spans all later dimensions. An open layout has no
/// strides.
static dnnl_status_t describeOperand(Layout *layout, const Request *request,
                                     const Operand *operand, bool isOpen) {
  dnnl_dims_t sizes = {0}, strides = {0};
  int64_t span = 1;
  for (int dimension = operand->rank; dimension-- > 0;) {
    int i = placeDimension(request, operand, dimension);
    sizes[i] = operand->sizes[dimension];
    strides[i] = sizes[i] == 1 ? span : operand->strides[dimension];
    if (sizes[i] * strides[i] > span)
      span = sizes[i] * strides[i];
  }
  return createLayout(layout, kTypes[operand->element], operand->rank, sizes,
                      isOpen ? NULL : strides);
}

static dnnl_status_t setPostOps(dnnl_primitive_attr_t attributes,
                                const Request *request, const Layout *operand) {
  dnnl_post_ops_t postOps = NULL;
  dnnl_status_t status = dnnl_post_ops_create(&postOps);
  for (int i = 0; !status && i < request->numPostOps; ++i) {
    int64_t postOp = request->postOps[i];
    status = postOp <= FUSE_DNNL_DIV
                 ? dnnl_post_ops_append_binary(postOps, kAlgorithms[postOp],
                                               *operand++)
                 : appendEltwise(postOps, kAlgorithms[postOp],
                                 postOp == FUSE_DNNL_SILU ? 1 : 0);
  }
  if (!status)
    status = dnnl_primitive_attr_set_post_ops(attributes, postOps);
  dnnl_post_ops_destroy(postOps);
  return status;
}

/// Has the primitive read its weights in the layout that `choice` has for them.
static dnnl_status_t adoptWeights(Primitive *primitive,
                                  const_dnnl_primitive_desc_t choice) {
  Layout *weights = &primitive->layouts[FUSE_DNNL_WEIGHTS];
  ConstLayout preferred =
      dnnl_primitive_desc_query_md(choice, dnnl_query_weights_md, 0);
  if (dnnl_memory_desc_equal(preferred, *weights))
    return dnnl_success;
  primitive->givenWeights = *weights;
  *weights = NULL;
  return cloneLayout(weights, preferred);
}

/// Asks which layout suits a matrix of weights. The question leaves out the
/// actual number of rows, so that every shape shares one reordered copy.
static dnnl_status_t preferWeights(Primitive *primitive, dnnl_engine_t engine,
                                   const_dnnl_primitive_attr_t attributes,
                                   const Operand *operands) {
  enum { TypicalRows = 128 };
  const int64_t *sizes = operands[FUSE_DNNL_WEIGHTS].sizes;
  Layout src = NULL, open = NULL, dst = NULL;
  dnnl_primitive_desc_t choice = NULL;
  dnnl_status_t status = createLayout(
      &src, kTypes[operands[FUSE_DNNL_SRC].element], 2,
      (dnnl_dims_t){TypicalRows, sizes[0]}, (dnnl_dims_t){sizes[0], 1});
  if (!status)
    status = createLayout(&open, kTypes[operands[FUSE_DNNL_WEIGHTS].element], 2,
                          (dnnl_dims_t){sizes[0], sizes[1]}, NULL);
  if (!status)
    status = createLayout(&dst, kTypes[operands[FUSE_DNNL_DST].element], 2,
                          (dnnl_dims_t){TypicalRows, sizes[1]},
                          (dnnl_dims_t){sizes[1], 1});
  if (!status)
    status = chooseMatmul(&choice, engine, attributes, src, open, NULL, dst);
  if (!status)
    status = adoptWeights(primitive, choice);
  dnnl_primitive_desc_destroy(choice);
  destroyLayout(src);
  destroyLayout(open);
  destroyLayout(dst);
  return status;
}

/// The trailing pad is what the last window needs.
static Axes describeAxes(const Request *request) {
  const Operand *operands = request->operands;
  Axes axes = {0};
  for (int i = 0; i < countAxes(request); ++i) {
    int64_t last =
        (operands[FUSE_DNNL_DST].sizes[i + 1] - 1) * request->strides[i] +
        (operands[FUSE_DNNL_WEIGHTS].sizes[i] - 1) * request->dilations[i] -
        request->pads[i];
    int64_t beyond = last + 1 - operands[FUSE_DNNL_SRC].sizes[i + 1];
    axes.strides[i] = request->strides[i];
    axes.gaps[i] = request->dilations[i] - 1;
    axes.before[i] = request->pads[i];
    axes.after[i] = beyond > 0 ? beyond : 0;
  }
  return axes;
}

/// The convolution that oneDNN 2.6 builds on GEMM accepts any post operand. It
/// addresses one wrongly that varies by pixel or, with three axes, by channel.
static bool misleadsGemm(const Request *request) {
  int trusted = countAxes(request) < 3;
  for (int i = FUSE_DNNL_NUM_OPERANDS; i < request->numOperands; ++i)
    for (int j = 0; j < request->operands[i].rank - trusted; ++j)
      if (request->operands[i].sizes[j] != 1)
        return true;
  return false;
}

/// Only constant weights leave their layout to oneDNN.
static dnnl_status_t convolve(Primitive *primitive, dnnl_engine_t engine,
                              dnnl_primitive_attr_t attributes,
                              const Request *request) {
  const Layout *layouts = primitive->layouts;
  Axes axes = describeAxes(request);
  Layout weights = NULL;
  dnnl_status_t status =
      describeOperand(&weights, request, &request->operands[FUSE_DNNL_WEIGHTS],
                      /*isOpen=*/request->parameter);
  if (!status)
    status = setPostOps(attributes, request, layouts + FUSE_DNNL_NUM_OPERANDS);
  if (!status)
    status = chooseConvolution(&primitive->choice, engine, attributes,
                               layouts[FUSE_DNNL_SRC], weights,
                               layouts[FUSE_DNNL_BIAS], layouts[FUSE_DNNL_DST],
                               &axes, /*avoidsGemm=*/misleadsGemm(request));
  if (!status && request->parameter)
    status = adoptWeights(primitive, primitive->choice);
  destroyLayout(weights);
  return status;
}

static dnnl_status_t chooseKind(Primitive *primitive, dnnl_engine_t engine,
                                dnnl_primitive_attr_t attributes,
                                const Request *request) {
  const Layout *layouts = primitive->layouts;
  switch (request->kind) {
  case FUSE_DNNL_MATMUL: {
    dnnl_status_t status = dnnl_success;
    if (request->parameter && request->operands[FUSE_DNNL_WEIGHTS].rank == 2)
      status = preferWeights(primitive, engine, attributes, request->operands);
    if (!status)
      status =
          setPostOps(attributes, request, layouts + FUSE_DNNL_NUM_OPERANDS);
    return status
               ? status
               : chooseMatmul(&primitive->choice, engine, attributes,
                              layouts[FUSE_DNNL_SRC],
                              layouts[FUSE_DNNL_WEIGHTS],
                              layouts[FUSE_DNNL_BIAS], layouts[FUSE_DNNL_DST]);
  }
  case FUSE_DNNL_CONVOLUTION:
    return convolve(primitive, engine, attributes, request);
  case FUSE_DNNL_LAYER_NORM: {
    uint32_t bits = (uint32_t)request->parameter;
    float epsilon = 0;
    memcpy(&epsilon, &bits, sizeof epsilon);
    return chooseLayerNorm(&primitive->choice, engine, attributes,
                           layouts[FUSE_DNNL_SRC], epsilon,
                           (layouts[FUSE_DNNL_SCALE] ? dnnl_use_scale : 0) |
                               (layouts[FUSE_DNNL_SHIFT] ? dnnl_use_shift : 0));
  }
  case FUSE_DNNL_SOFTMAX:
    return chooseSoftmax(&primitive->choice, engine, attributes,
                         layouts[FUSE_DNNL_SRC], (int)request->parameter);
  default:
    return dnnl_invalid_arguments;
  }
}

dnnl_status_t fuseDnnlChoose(Primitive *primitive, dnnl_engine_t engine,
                             const Request *request) {
  dnnl_primitive_attr_t attributes = NULL;
  dnnl_status_t status = dnnl_primitive_attr_create(&attributes);
  // With scratch of its own, a primitive could not run twice at once.
  if (!status)
    status = dnnl_primitive_attr_set_scratchpad_mode(attributes,
                                                     dnnl_scratchpad_mode_user);
  // Otherwise an environment variable could lower the precision.
  if (!status)
    status = dnnl_primitive_attr_set_fpmath_mode(attributes,
                                                 dnnl_fpmath_mode_strict);
  for (int i = 0; !status && i < request->numOperands; ++i)
    if (request->operands[i].rank)
      status = describeOperand(&primitive->layouts[i], request,
                               &request->operands[i], /*isOpen=*/false);
  if (!status)
    status = chooseKind(primitive, engine, attributes, request);
  dnnl_primitive_attr_destroy(attributes);
  if (status)
    return status;
  primitive->scratch = dnnl_primitive_desc_query_md(
      primitive->choice, dnnl_query_scratchpad_md, 0);
  primitive->scratchBytes =
      (int64_t)dnnl_memory_desc_get_size(primitive->scratch);
  return dnnl_success;
}

void fuseDnnlDestroy(Primitive *primitive) {
  dnnl_primitive_destroy(primitive->code);
  dnnl_primitive_desc_destroy(primitive->choice);
  for (int i = 0; i < MaxOperands; ++i)
    destroyLayout(primitive->layouts[i]);
  destroyLayout(primitive->givenWeights);
}

dnnl_status_t fuseDnnlExecute(dnnl_primitive_t code, dnnl_engine_t engine,
                              const Argument *arguments, int count) {
  // Streams and memory objects have state, so each call makes its own.
  dnnl_stream_t stream = NULL;
  dnnl_status_t status =
      dnnl_stream_create(&stream, engine, dnnl_stream_default_flags);
  dnnl_exec_arg_t bound[MaxOperands + 1] = {{0}};
  for (int i = 0; !status && i < count; ++i) {
    bound[i].arg = arguments[i].role;
    status = dnnl_memory_create(&bound[i].memory, arguments[i].layout, engine,
                                arguments[i].address);
  }
  if (!status)
    status = dnnl_primitive_execute(code, stream, count, bound);
  if (!status)
    status = dnnl_stream_wait(stream);
  for (int i = 0; i < count; ++i)
    dnnl_memory_destroy(bound[i].memory);
  dnnl_stream_destroy(stream);
  return status;
}

dnnl_status_t fuseDnnlCopy(dnnl_engine_t engine, ConstLayout from,
                           const void *source, ConstLayout to, void *copy) {
  dnnl_primitive_desc_t choice = NULL;
  dnnl_primitive_t code = NULL;
  dnnl_status_t status = dnnl_reorder_primitive_desc_create(
      &choice, from, engine, to, engine, NULL);
  if (!status)
    status = dnnl_primitive_create(&code, choice);
  Argument arguments[] = {{DNNL_ARG_FROM, from, (void *)source},
                          {DNNL_ARG_TO, to, copy}};
  if (!status)
    status = fuseDnnlExecute(code, engine, arguments, 2);
  dnnl_primitive_destroy(code);
  dnnl_primitive_desc_destroy(choice);
  return status;
}
