// Keeps idle workspaces in a model's state. There is no lock, which a `fork`
// might leave held.

#include "Fuse/Runtime/Workspaces.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { PoolSlots = 64 };

typedef struct Pool {
  _Atomic(FuseWorkspace *) idle[PoolSlots];
} Pool;

static void destroyWorkspace(FuseWorkspace *workspace) {
  if (workspace)
    fuseRelease(workspace->data, workspace->bytes);
  free(workspace);
}

static void *createPool(void) { return calloc(1, sizeof(Pool)); }

static void destroyPool(void *part) {
  Pool *pool = part;
  for (int slot = 0; slot < PoolSlots; ++slot)
    destroyWorkspace(pool->idle[slot]);
  free(pool);
}

static Pool *getPool(FuseState *state) {
  static const FuseLibrary owner = {createPool, destroyPool};
  return fuseGetLibraryState(state, &owner);
}

FuseWorkspace *fuseTakeWorkspace(FuseState *state, int64_t bytes) {
  Pool *pool = getPool(state);
  if (!pool || bytes < 0)
    return NULL;
  FuseWorkspace *workspace = NULL;
  for (int slot = 0; !workspace && slot < PoolSlots; ++slot)
    workspace = atomic_exchange(&pool->idle[slot], NULL);
  if (workspace && workspace->bytes >= bytes)
    return workspace;

  destroyWorkspace(workspace);
  workspace = malloc(sizeof *workspace);
  void *data = workspace ? fuseAllocate(bytes) : NULL;
  if (!data) {
    free(workspace);
    return NULL;
  }
  *workspace = (FuseWorkspace){data, bytes};
  return workspace;
}

void fuseReturnWorkspace(FuseState *state, FuseWorkspace *workspace) {
  Pool *pool = getPool(state);
  // Whatever a slot held moves on to the next.
  for (int slot = 0; workspace && slot < PoolSlots; ++slot)
    workspace = atomic_exchange(&pool->idle[slot], workspace);
  destroyWorkspace(workspace);
}
