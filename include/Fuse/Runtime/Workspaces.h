// The workspaces that a model's calls share.

#ifndef FUSE_RUNTIME_WORKSPACES_H
#define FUSE_RUNTIME_WORKSPACES_H

#include "Fuse/Runtime/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct FuseWorkspace {
  void *data;
  int64_t bytes;
} FuseWorkspace;

/// Lends a workspace of at least `bytes`, or returns null if there is no
/// memory. One that is too small is replaced, so `state` never holds more than
/// there have been calls at once.
FuseWorkspace *fuseTakeWorkspace(FuseState *state, int64_t bytes);
void fuseReturnWorkspace(FuseState *state, FuseWorkspace *workspace);

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_WORKSPACES_H
