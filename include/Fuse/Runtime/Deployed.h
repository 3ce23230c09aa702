// What the functions of a library from fuse-compile forward to. Their contract
// is in the library's own header, and in docs/deployment.md.

#ifndef FUSE_RUNTIME_DEPLOYED_H
#define FUSE_RUNTIME_DEPLOYED_H

#include "Fuse/Runtime/Runtime.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct FuseDeployedPort {
  const char *name;
  /// Where its pointer lies in the caller's struct. Its dimensions follow.
  size_t offset;
  int64_t elementBytes;
  size_t rank;
  /// Negative for a dimension that each call decides.
  const int64_t *dims;
} FuseDeployedPort;

typedef struct FuseDeployedPorts {
  const FuseDeployedPort *list;
  size_t count;
  /// The sum of their ranks.
  size_t dimCount;
} FuseDeployedPorts;

/// All that a library knows of its model.
typedef struct FuseDeployedCode {
  FuseEntryPoint plan, run;
  uint64_t weightsId;
  const char *cpu, *features;
  /// The default, or 0.
  int64_t threads;
  bool suitsTeam;
  FuseDeployedPorts inputs, outputs;
} FuseDeployedCode;

typedef struct FuseDeployed FuseDeployed;

/// Makes the library that holds `code` independent of its file. It must come
/// before any other use of the library.
void fuseDeployedDetach(const FuseDeployedCode *code);

// These return null, or a message that lasts until the thread's next call.
const char *fuseDeployedLoad(const FuseDeployedCode *code,
                             const char *weightsPath, bool mapWeights,
                             int64_t threads, FuseDeployed **model);
const char *fuseDeployedPlan(const FuseDeployed *model, const void *inputs,
                             void *outputs);
const char *fuseDeployedRun(const FuseDeployed *model, const void *inputs,
                            void *outputs);

void fuseDeployedFreeOutputs(const FuseDeployedCode *code, void *outputs);
void fuseDeployedUnload(FuseDeployed *model);

#endif // FUSE_RUNTIME_DEPLOYED_H
