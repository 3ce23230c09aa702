// Takes a state of history.mlir through all that can be done to it.

#include "model.h"

#include <stdio.h>

static void check(const char *error) {
  if (error)
    printf("error: %s\n", error);
}

static void step(model_state *state, const float *x, int64_t rows) {
  model_state_inputs in = {.x = {x, {rows, 1}}};
  model_state_outputs out = {0};
  check(model_state_run(state, &in, &out));
  printf("length %d:", (int)model_state_length(state));
  for (int64_t row = 0; out.sum.data && row < out.sum.dims[0]; ++row)
    printf(" %g", out.sum.data[row]);
  puts(".");
  model_state_free_outputs(&out);
}

int main(int argc, char **argv) {
  const float x[] = {1, 10, 100};
  model_handle *model = NULL;
  model_state *state = NULL, *copy = NULL;
  check(model_load(argv[argc - 1], 1, &model));
  check(model_start(model, &state));
  step(state, x, 2);
  step(state, x, 2);
  step(state, x, 3);
  check(model_state_copy(state, &copy));
  check(model_state_truncate(state, 3));
  check(model_state_truncate(state, 1));
  check(model_state_reorder(state, (int64_t[]){1, 2}, 2));
  check(model_state_reorder(state, (int64_t[]){1, 1, 0}, 3));
  step(state, x, 3);
  step(copy, x, 2);
  check(model_state_set(copy, "x", (int64_t[]){1, 3}, x));
  check(model_state_set(copy, "past", (int64_t[]){1, 3}, x));
  step(copy, x, 1);

  model_inputs in = {.x = {x, {1, 1}}, .past = {x + 1, {1, 2}}};
  model_outputs out = {0};
  check(model_run(model, &in, &out));
  printf("plain: %g of %g %g %g\n", out.sum.data[0], out.present.data[0],
         out.present.data[1], out.present.data[2]);
  model_free_outputs(&out);
  model_state_free(copy);
  model_state_free(state);
  model_unload(model);
  return 0;
}
