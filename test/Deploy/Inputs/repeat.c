// Calls a library whose output has a size that depends on data.

#include "model.h"

#include <stdio.h>

static model_handle *handle;

static void call(int64_t count, int64_t skip, model_outputs *out) {
  const float x[] = {1, 2};
  model_inputs in = {.x = {x, {2}}, .count = {&count}, .skip = {&skip}};
  const char *why = model_run(handle, &in, out);
  if (why) {
    printf("error: %s\n", why);
    return;
  }
  printf("%d of %d:", (int)out->y.dims[0], (int)*out->length.data);
  for (int64_t i = 0; i < out->y.dims[0]; ++i)
    printf(" %g", out->y.data[i]);
  puts(".");
}

int main(int argc, char **argv) {
  if (argc != 2 || model_load(argv[1], 1, &handle))
    return 1;
  model_outputs out = {0};
  if (model_plan(handle, &(model_inputs){.x = {NULL, {2}}}, &out))
    return 1;
  printf("planned %d\n", (int)out.y.dims[0]);
  call(3, 1, &out);
  // Into the memory of the first call, which fits only the same shape.
  call(4, 3, &out);
  call(4, 0, &out);
  model_free_outputs(&out);
  call(2, 5, &out);
  printf("left: %d\n", out.y.data || out.length.data);
  call(0, 0, &out);
  model_free_outputs(&out);
  model_unload(handle);
  return 0;
}
