// One model's primitives and reordered weights, which its calls share.

#ifndef FUSE_LIB_RUNTIME_DNNL_CACHE_H
#define FUSE_LIB_RUNTIME_DNNL_CACHE_H

#include "Primitive.h"

typedef struct Cache Cache;

/// Null if there is no memory.
Cache *fuseDnnlGetCache(FuseState *state);
dnnl_engine_t fuseDnnlGetEngine(const Cache *cache);

/// Finds or creates a primitive. It lives until `fuseDnnlRelease`, even if the
/// cache drops it meanwhile.
dnnl_status_t fuseDnnlAcquire(Cache *cache, const Request *request,
                              int64_t threads, Primitive **primitive);
void fuseDnnlRelease(Primitive *primitive);

/// Points `*weights` at their copy in the layout that `primitive` reads.
dnnl_status_t fuseDnnlReorder(Cache *cache, const Primitive *primitive,
                              void **weights);

#endif // FUSE_LIB_RUNTIME_DNNL_CACHE_H
