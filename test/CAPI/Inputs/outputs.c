// Calls the compiled folder of Deploy/Inputs/repeat.mlir.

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
  if (argc != 2 || failed(fuseModelLoad(argv[1], NULL, NULL, 0, &model)))
    return 1;
  float x[] = {1, 2}, y[5];
  int64_t two = 2, count = 3, skip = 1, size, length;
  FuseTensor inputs[] = {{"float32", 1, &two, x},
                         {"int64", 0, NULL, &count},
                         {"int64", 0, NULL, &skip}};
  if (failed(fuseModelPlan(model, inputs, 3, &size)))
    return 1;
  printf("planned %d\n", (int)size);

  FuseTensor given[] = {{"float32", 1, &size, y}, {"int64", 0, NULL, &length}};
  for (size = 4; size <= 5; ++size)
    if (!failed(fuseModelRun(model, inputs, 3, given, 2, NULL)))
      printf("into the caller's memory: %g %g\n", y[0], y[1]);

  FuseOutputs *outputs;
  skip = 7;
  if (!failed(fuseModelRunAllocating(model, inputs, 3, NULL, &outputs)) ||
      outputs)
    return 1;
  skip = 1;
  if (failed(fuseModelRunAllocating(model, inputs, 3, NULL, &outputs)))
    return 1;
  fuseModelDestroy(model);
  size_t outputCount;
  const FuseTensor *first = fuseOutputsGetTensors(outputs, &outputCount);
  const float *data = first->data;
  printf("%zu outputs, %s[%d]: %g %g\n", outputCount, first->type,
         (int)first->dims[0], data[0], data[1]);
  fuseOutputsDestroy(outputs);
  return 0;
}
