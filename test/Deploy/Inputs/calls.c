// Calls the library of dense.mlir well and badly, beside that of lookup.mlir.

#include "dense.h"
#include "lookup.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static const float kX[2][3] = {{1, 2, 3}, {4, -5, 6}};

static void show(const char *error) { puts(error ? error : "ok"); }

static void runDense(const dense_handle *model, dense_inputs in,
                     dense_outputs *out) {
  const char *error = dense_run(model, &in, out);
  if (error) {
    puts(error);
    return;
  }
  printf("%dx%d:", (int)out->y.dims[0], (int)out->y.dims[1]);
  for (int i = 0; i < out->y.dims[0] * out->y.dims[1]; ++i)
    printf(" %g", out->y.data[i]);
  puts("");
}

static void checkDense(const dense_handle *model) {
  dense_inputs both = {{kX[0], {2, 3}}}, second = {{kX[1], {1, 3}}};
  dense_outputs out = {0};
  runDense(model, both, &out);
  runDense(model, second, &out);
  dense_free_outputs(&out);
  runDense(model, second, &out);
  dense_free_outputs(&out);
  runDense(model, (dense_inputs){{NULL, {0, 3}}}, &out);

  float own[4] = {0};
  show(dense_plan(model, &(dense_inputs){{NULL, {2, 3}}}, &out));
  out.y.data = own;
  show(dense_run(model, &both, &out));
  printf("in place: %g\n", own[3]);

  out.y.data = NULL;
  const float *odd = (const float *)((const char *)kX + 1);
  runDense(model, (dense_inputs){{kX[0], {3, 2}}}, &out);
  runDense(model, (dense_inputs){{kX[0], {-1, 3}}}, &out);
  runDense(model, (dense_inputs){{kX[0], {INT64_MAX, 3}}}, &out);
  runDense(model, (dense_inputs){{kX[0], {INT64_C(1) << 55, 3}}}, &out);
  // A system may grant any memory that is not yet touched. ASan refuses this
  // much itself, and its shadow memory alone is over the limit.
  struct rlimit limit;
  getrlimit(RLIMIT_AS, &limit);
#ifndef __SANITIZE_ADDRESS__
  setrlimit(RLIMIT_AS, &(struct rlimit){INT64_C(1) << 42, limit.rlim_max});
#endif
  runDense(model, (dense_inputs){{kX[0], {INT64_C(1) << 40, 3}}}, &out);
  setrlimit(RLIMIT_AS, &limit);
  runDense(model, (dense_inputs){{NULL, {2, 3}}}, &out);
  runDense(model, (dense_inputs){{odd, {1, 3}}}, &out);
  runDense(NULL, both, &out);
}

static const char *lookUp(const lookup_handle *model, int64_t id,
                          int64_t scales, float *result) {
  static const float scale[2] = {10, 10};
  lookup_inputs in = {.ids = {&id, {1}}, .scales = {scale, {scales}}};
  lookup_outputs out = {0};
  const char *error = lookup_run(model, &in, &out);
  // A failure leaves nothing to free.
  if (error && out.values.data)
    abort();
  *result = error ? 0 : out.values.data[0];
  lookup_free_outputs(&out);
  return error;
}

static void *keepLookingUp(void *model) {
  float result = 0;
  for (int i = 0; i < 3000; ++i)
    if (lookUp(model, i % 3, 1, &result) || result != (float)(i % 3 + 1) * 10)
      abort();
  return NULL;
}

int main(int argc, char **argv) {
  dense_handle *dense = NULL;
  lookup_handle *lookup = NULL;
  if (argc != 3)
    return 1;
  show(dense_load(argv[2], 0, &dense));
  show(dense_load(argv[1], -1, &dense));
  if (dense_load(argv[1], 2, &dense) || lookup_load(argv[2], 0, &lookup))
    return 1;
  checkDense(dense);

  float result = 0;
  show(lookUp(lookup, 3, 1, &result));
  show(lookUp(lookup, 0, 2, &result));
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i)
    pthread_create(&threads[i], NULL, keepLookingUp, lookup);
  for (int i = 0; i < 4; ++i)
    pthread_join(threads[i], NULL);

  dense_unload(dense);
  lookup_unload(lookup);
  puts("done");
  return 0;
}
