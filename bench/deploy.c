// Loads a compiled text encoder, runs it at 1x128, and prints what that took.
// `deploy LIBRARY WEIGHTS`

#include "model.h"

#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

enum { Length = 128 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  return 1;
}

int main(int argc, char **argv) {
  if (argc != 3)
    return fail("usage: deploy LIBRARY WEIGHTS");
  int64_t ids[Length], mask[Length], types[Length] = {0};
  for (int i = 0; i < Length; ++i) {
    ids[i] = 1000 + 229 * i;
    mask[i] = 1;
  }
  model_inputs in = {.input_ids = {ids, {1, Length}},
                     .attention_mask = {mask, {1, Length}},
                     .token_type_ids = {types, {1, Length}}};
  model_outputs out = {0};
  model_handle *model = NULL;

  // Through dlopen, so that the dynamic loader's time counts.
  double start = now();
  void *library = dlopen(argv[1], RTLD_NOW);
  const char *error =
      library ? CALL(model_load)(argv[2], 0, &model) : dlerror();
  printf("load: %f\n", now() - start);
  for (int call = 1; call <= 2 && !error; ++call) {
    start = now();
    error = CALL(model_run)(model, &in, &out);
    printf("call %d: %f\n", call, now() - start);
  }
  if (error)
    return fail(error);

  // Unlike getrusage, this leaves out the parent's memory.
  FILE *status = fopen("/proc/self/status", "r");
  for (int c; status && (c = getc(status)) != EOF;)
    putchar(c);
  return 0;
}
