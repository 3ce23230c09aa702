// Runs the object that `fuse-translate --emit-object` made of dense.mlir.

#include "Fuse/Runtime/Features.h"
#include "Fuse/Runtime/Runtime.h"

#include <stdio.h>

extern const char fuse_main_cpu[], fuse_main_features[];
extern const uint64_t fuse_main_weights_id;
int32_t fuse_main_plan(FuseCall *call);
int32_t fuse_main_run(FuseCall *call);

static int fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  return 1;
}

int main(int argc, char **argv) {
  float x[2][3] = {{1, 2, 3}, {4, -5, 6}}, y[2][2];
  int64_t inputDims[] = {2, 3}, outputDims[2];
  const void *inputs[] = {x};
  void *outputs[] = {y};
  FuseCall call = {.inputDims = inputDims,
                   .threads = fuseDefaultThreads(),
                   .outputDims = outputDims,
                   .inputs = inputs,
                   .outputs = outputs};

  const char *why = fuseCheckCpu(fuse_main_cpu, fuse_main_features);
  if (!why)
    why = fuseReadWeights(argv[1], fuse_main_weights_id, &call.weights);
  if (why)
    return fail(why);
  call.state = fuseCreateState();
  if (fuse_main_plan(&call) != FUSE_OK)
    return fail(call.message);
  call.workspace = fuseAllocate(call.workspaceBytes);
  if (!call.workspace)
    return fail("out of memory");
  if (fuse_main_run(&call) != FUSE_OK)
    return fail(call.message);
  printf("%dx%d: %g %g %g %g\n", (int)outputDims[0], (int)outputDims[1],
         y[0][0], y[0][1], y[1][0], y[1][1]);

  fuseRelease(call.workspace, call.workspaceBytes);
  fuseDestroyState(call.state);
  fuseReleaseWeights(call.weights);
  return 0;
}
