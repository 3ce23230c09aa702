// Takes a folder for each model of dense.mlir's form, and opens, runs and
// closes its library while the first one stays open.

#include "model.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

/// Enough to wake the threads.
enum { Rows = 1 << 16 };

static void *openAndRun(const char *folder) {
  static float x[Rows][3] = {[Rows - 1] = {1, 2, 3}};
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/libmodel.so", folder);
  void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  snprintf(path, sizeof path, "%s/model.weights", folder);

  model_handle *model = NULL;
  model_inputs in = {{x[0], {Rows, 3}}};
  model_outputs out = {0};
  const char *error = CALL(library, model_load)(path, 2, &model);
  if (!error)
    error = CALL(library, model_run)(model, &in, &out);
  if (error)
    puts(error);
  else
    printf("result: %g\n", out.y.data[2 * Rows - 2]);
  CALL(library, model_free_outputs)(&out);
  CALL(library, model_unload)(model);
  return library;
}

int main(int argc, char **argv) {
  void *first = openAndRun(argv[1]);
  for (int i = 2; i < argc; ++i)
    dlclose(openAndRun(argv[i]));
  dlclose(first);
  puts(dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD) ? "pool kept" : "gone");
  return 0;
}
