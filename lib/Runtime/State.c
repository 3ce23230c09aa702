// What libraries keep for a model between calls: a list that only grows.

#include "Fuse/Runtime/Runtime.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct Part {
  const FuseLibrary *library;
  void *data;
  struct Part *next;
} Part;

struct FuseState {
  _Atomic(Part *) parts;
};

FuseState *fuseCreateState(void) { return calloc(1, sizeof(FuseState)); }

static Part *createPart(const FuseLibrary *library) {
  Part *part = malloc(sizeof *part);
  void *data = part ? library->create() : NULL;
  if (!data) {
    free(part);
    return NULL;
  }
  *part = (Part){library, data, NULL};
  return part;
}

static void destroyPart(Part *part) {
  if (part)
    part->library->destroy(part->data);
  free(part);
}

void fuseDestroyState(FuseState *state) {
  for (Part *part = state ? atomic_load(&state->parts) : NULL; part;) {
    Part *next = part->next;
    destroyPart(part);
    part = next;
  }
  free(state);
}

void *fuseGetLibraryState(FuseState *state, const FuseLibrary *library) {
  Part *first = atomic_load(&state->parts), *added = NULL;
  do {
    for (Part *part = first; part; part = part->next) {
      if (part->library == library) {
        destroyPart(added); // Another call was faster.
        return part->data;
      }
    }
    added = added ? added : createPart(library);
    if (!added)
      return NULL;
    added->next = first;
  } while (!atomic_compare_exchange_weak(&state->parts, &first, added));
  return added->data;
}
