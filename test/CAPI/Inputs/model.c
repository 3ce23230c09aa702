// Compiles the model that it is given, and calls it well and badly.

#include "Fuse-c/Model.h"

#include <stdio.h>

static int failed(FuseError *error) {
  if (!error)
    return 0;
  printf("error: %s\n", fuseErrorGetMessage(error));
  fuseErrorDestroy(error);
  return 1;
}

int main(int argc, char **argv) {
  FuseModel *model;
  FuseOption options[] = {{"threads", "2"}, {"colour", "red"}};
  if (!failed(fuseModelCompileFile(argv[1], options, 2, &model)) || model ||
      failed(fuseModelCompileFile(argv[1], options, 1, &model)))
    return 1;

  size_t count;
  const FusePort *port = fuseModelGetInputs(model, &count);
  printf("%zu input: %s %s[%s, %d]\n", count, port->name, port->type,
         port->dimNames[0], (int)port->dims[1]);

  float x[2][3] = {{1, 2, 3}, {4, -5, 6}}, y[2][2];
  int64_t inputDims[] = {2, 3}, outputDims[2];
  FuseTensor input = {"float32", 2, inputDims, x};
  FuseTensor output = {"float32", 2, outputDims, y};
  FuseKernelProfile profile = {0};
  if (failed(fuseModelPlan(model, &input, 1, outputDims)) ||
      failed(fuseModelRun(model, &input, 1, &output, 1, &profile)))
    return 1;
  printf("%g %g %g %g\n", y[0][0], y[0][1], y[1][0], y[1][1]);
  printf("%zu kernel, counted: %d\n", fuseModelGetKernelCount(model),
         profile.flops >= 2 * 2 * 3 * 2);

  failed(fuseModelRun(model, &input, 0, &output, 1, NULL));
  outputDims[0] = 1;
  failed(fuseModelRun(model, &input, 1, &output, 1, NULL));
  input.data = (char *)x + 1;
  failed(fuseModelRun(model, &input, 1, &output, 1, NULL));
  inputDims[0] = -2;
  failed(fuseModelPlan(model, &input, 1, outputDims));

  char *report = fuseModelGetReport(model);
  puts(report);
  fuseStringDestroy(report);
  fuseModelDestroy(model);
  return 0;
}
