// All that differs between oneDNN 2.6 and 3.x. Version 3 made memory
// descriptors opaque, and dropped the descriptors of operations.

#ifndef FUSE_LIB_RUNTIME_DNNL_VERSIONS_H
#define FUSE_LIB_RUNTIME_DNNL_VERSIONS_H

#include <oneapi/dnnl/dnnl.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/// How a convolution steps. A gap is one less than a dilation.
typedef struct Axes {
  dnnl_dims_t strides, gaps, before, after;
} Axes;

static inline bool isGemm(const_dnnl_primitive_desc_t choice) {
  const char *name = "";
  dnnl_primitive_desc_query(choice, dnnl_query_impl_info_str, 0, (void *)&name);
  return strstr(name, "gemm:");
}

#if DNNL_VERSION_MAJOR >= 3

typedef dnnl_memory_desc_t Layout;
typedef const_dnnl_memory_desc_t ConstLayout;

/// Without `strides`, the primitive chooses them.
static inline dnnl_status_t createLayout(Layout *layout, dnnl_data_type_t type,
                                         int rank, const dnnl_dim_t *sizes,
                                         const dnnl_dim_t *strides) {
  return strides ? dnnl_memory_desc_create_with_strides(layout, rank, sizes,
                                                        type, strides)
                 : dnnl_memory_desc_create_with_tag(layout, rank, sizes, type,
                                                    dnnl_format_tag_any);
}

static inline dnnl_status_t cloneLayout(Layout *copy, ConstLayout layout) {
  return dnnl_memory_desc_clone(copy, layout);
}

static inline void destroyLayout(Layout layout) {
  if (layout)
    dnnl_memory_desc_destroy(layout);
}

static inline dnnl_status_t
appendEltwise(dnnl_post_ops_t postOps, dnnl_alg_kind_t algorithm, float alpha) {
  return dnnl_post_ops_append_eltwise(postOps, algorithm, alpha, 0);
}

static inline dnnl_status_t chooseMatmul(dnnl_primitive_desc_t *choice,
                                         dnnl_engine_t engine,
                                         const_dnnl_primitive_attr_t attributes,
                                         ConstLayout src, ConstLayout weights,
                                         ConstLayout bias, ConstLayout dst) {
  return dnnl_matmul_primitive_desc_create(choice, engine, src, weights, bias,
                                           dst, attributes);
}

static inline dnnl_status_t
chooseLayerNorm(dnnl_primitive_desc_t *choice, dnnl_engine_t engine,
                const_dnnl_primitive_attr_t attributes, ConstLayout data,
                float epsilon, unsigned flags) {
  return dnnl_layer_normalization_forward_primitive_desc_create(
      choice, engine, dnnl_forward_inference, data, data, NULL, epsilon, flags,
      attributes);
}

static inline dnnl_status_t
chooseSoftmax(dnnl_primitive_desc_t *choice, dnnl_engine_t engine,
              const_dnnl_primitive_attr_t attributes, ConstLayout data,
              int axis) {
  return dnnl_softmax_forward_primitive_desc_create(
      choice, engine, dnnl_forward_inference, dnnl_softmax_accurate, data, data,
      axis, attributes);
}

static inline dnnl_status_t
chooseConvolution(dnnl_primitive_desc_t *choice, dnnl_engine_t engine,
                  const_dnnl_primitive_attr_t attributes, ConstLayout src,
                  ConstLayout weights, ConstLayout bias, ConstLayout dst,
                  const Axes *axes, bool avoidsGemm) {
  dnnl_status_t status = dnnl_convolution_forward_primitive_desc_create(
      choice, engine, dnnl_forward_inference, dnnl_convolution_direct, src,
      weights, bias, dst, axes->strides, axes->gaps, axes->before, axes->after,
      attributes);
  while (!status && avoidsGemm && isGemm(*choice))
    if (dnnl_primitive_desc_next_impl(*choice))
      status = dnnl_unimplemented;
  return status;
}

#else

typedef dnnl_memory_desc_t *Layout;
typedef const dnnl_memory_desc_t *ConstLayout;

static inline dnnl_status_t createLayout(Layout *layout, dnnl_data_type_t type,
                                         int rank, const dnnl_dim_t *sizes,
                                         const dnnl_dim_t *strides) {
  *layout = malloc(sizeof **layout);
  if (!*layout)
    return dnnl_out_of_memory;
  return strides ? dnnl_memory_desc_init_by_strides(*layout, rank, sizes, type,
                                                    strides)
                 : dnnl_memory_desc_init_by_tag(*layout, rank, sizes, type,
                                                dnnl_format_tag_any);
}

static inline dnnl_status_t cloneLayout(Layout *copy, ConstLayout layout) {
  *copy = malloc(sizeof **copy);
  if (!*copy)
    return dnnl_out_of_memory;
  **copy = *layout;
  return dnnl_success;
}

static inline void destroyLayout(Layout layout) { free(layout); }

static inline dnnl_status_t
appendEltwise(dnnl_post_ops_t postOps, dnnl_alg_kind_t algorithm, float alpha) {
  return dnnl_post_ops_append_eltwise(postOps, /*scale=*/1, algorithm, alpha,
                                      0);
}

static inline dnnl_status_t chooseMatmul(dnnl_primitive_desc_t *choice,
                                         dnnl_engine_t engine,
                                         const_dnnl_primitive_attr_t attributes,
                                         ConstLayout src, ConstLayout weights,
                                         ConstLayout bias, ConstLayout dst) {
  dnnl_matmul_desc_t operation;
  dnnl_status_t status =
      dnnl_matmul_desc_init(&operation, src, weights, bias, dst);
  return status ? status
                : dnnl_primitive_desc_create(choice, &operation, attributes,
                                             engine, NULL);
}

static inline dnnl_status_t
chooseLayerNorm(dnnl_primitive_desc_t *choice, dnnl_engine_t engine,
                const_dnnl_primitive_attr_t attributes, ConstLayout data,
                float epsilon, unsigned flags) {
  dnnl_layer_normalization_desc_t operation;
  dnnl_status_t status = dnnl_layer_normalization_forward_desc_init(
      &operation, dnnl_forward_inference, data, NULL, epsilon, flags);
  return status ? status
                : dnnl_primitive_desc_create(choice, &operation, attributes,
                                             engine, NULL);
}

static inline dnnl_status_t
chooseSoftmax(dnnl_primitive_desc_t *choice, dnnl_engine_t engine,
              const_dnnl_primitive_attr_t attributes, ConstLayout data,
              int axis) {
  dnnl_softmax_desc_t operation;
  dnnl_status_t status = dnnl_softmax_forward_desc_init(
      &operation, dnnl_forward_inference, data, axis);
  return status ? status
                : dnnl_primitive_desc_create(choice, &operation, attributes,
                                             engine, NULL);
}

static inline dnnl_status_t
chooseConvolution(dnnl_primitive_desc_t *choice, dnnl_engine_t engine,
                  const_dnnl_primitive_attr_t attributes, ConstLayout src,
                  ConstLayout weights, ConstLayout bias, ConstLayout dst,
                  const Axes *axes, bool avoidsGemm) {
  dnnl_convolution_desc_t operation;
  dnnl_status_t status = dnnl_dilated_convolution_forward_desc_init(
      &operation, dnnl_forward_inference, dnnl_convolution_direct, src, weights,
      bias, dst, axes->strides, axes->gaps, axes->before, axes->after);
  dnnl_primitive_desc_iterator_t candidates = NULL;
  if (!status)
    status = dnnl_primitive_desc_iterator_create(&candidates, &operation,
                                                 attributes, engine, NULL);
  if (status)
    return status;
  do {
    dnnl_primitive_desc_destroy(*choice);
    *choice = dnnl_primitive_desc_iterator_fetch(candidates);
    status = !*choice                        ? dnnl_out_of_memory
             : avoidsGemm && isGemm(*choice) ? dnnl_unimplemented
                                             : dnnl_success;
  } while (status == dnnl_unimplemented &&
           !dnnl_primitive_desc_iterator_next(candidates));
  dnnl_primitive_desc_iterator_destroy(candidates);
  return status;
}

#endif

#endif // FUSE_LIB_RUNTIME_DNNL_VERSIONS_H
