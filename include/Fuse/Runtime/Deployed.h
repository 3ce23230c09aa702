// What the functions of a library from fuse-compile forward to. Their contract
// is in the library's own header, and in docs/deployment.md.

#ifndef FUSE_RUNTIME_DEPLOYED_H
#define FUSE_RUNTIME_DEPLOYED_H

#include "Fuse/Runtime/Carry.h"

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
  /// Null unless the model carries tensors. The ports are then the others.
  const FuseCarriedCode *carried;
  FuseDeployedPorts stateInputs, stateOutputs;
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

void fuseDeployedFreeOutputs(const FuseDeployedPorts *ports, void *outputs);
void fuseDeployedUnload(FuseDeployed *model);

typedef struct FuseDeployedState FuseDeployedState;

const char *fuseDeployedStart(const FuseDeployed *model,
                              FuseDeployedState **state);
const char *fuseDeployedStatePlan(FuseDeployedState *state, const void *inputs,
                                  void *outputs);
const char *fuseDeployedStateRun(FuseDeployedState *state, const void *inputs,
                                 void *outputs);
const char *fuseDeployedStateSet(FuseDeployedState *state, const char *input,
                                 const int64_t *dims, const void *data);
const char *fuseDeployedStateTruncate(FuseDeployedState *state, int64_t length);
const char *fuseDeployedStateReorder(FuseDeployedState *state,
                                     const int64_t *rows, int64_t count);
const char *fuseDeployedStateCopy(FuseDeployedState *state,
                                  FuseDeployedState **copy);
int64_t fuseDeployedStateGetLength(FuseDeployedState *state);
void fuseDeployedStateFree(FuseDeployedState *state);

#endif // FUSE_RUNTIME_DEPLOYED_H
