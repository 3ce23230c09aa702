// Primitives are found by the words that describe them, so equal layers share
// one. Reordered weights are found by their address, so all shapes share them.

#include "Cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

typedef struct Entry {
  /// First, so that a primitive leads back to its entry.
  Primitive primitive;
  /// The cache, while it holds the entry, and each call that runs it.
  atomic_int users;
  /// oneDNN fixes the number of threads when it creates a primitive.
  int64_t threads;
  size_t numWords;
  int64_t words[];
} Entry;

typedef struct Reordered {
  const void *source;
  Layout from, to;
  void *data;
  int64_t bytes;
  struct Reordered *next;
} Reordered;

struct Cache {
  dnnl_engine_t engine;
  pthread_mutex_t lock;
  /// The most recently used first. The unused end is null.
  Entry *entries[FUSE_DNNL_CACHE_SIZE];
  Reordered *weights;
};

void fuseDnnlRelease(Primitive *primitive) {
  Entry *entry = (Entry *)primitive;
  if (!entry || atomic_fetch_sub(&entry->users, 1) > 1)
    return;
  fuseDnnlDestroy(primitive);
  free(entry);
}

static void destroyReordered(Reordered *copy) {
  destroyLayout(copy->from);
  destroyLayout(copy->to);
  fuseRelease(copy->data, copy->bytes);
  free(copy);
}

static void *createCache(void) {
  Cache *cache = calloc(1, sizeof *cache);
  if (!cache || dnnl_engine_create(&cache->engine, dnnl_cpu, 0)) {
    free(cache);
    return NULL;
  }
  cache->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  return cache;
}

static void destroyCache(void *part) {
  Cache *cache = part;
  for (int i = 0; i < FUSE_DNNL_CACHE_SIZE; ++i)
    fuseDnnlRelease((Primitive *)cache->entries[i]);
  for (Reordered *copy = cache->weights; copy;) {
    Reordered *next = copy->next;
    destroyReordered(copy);
    copy = next;
  }
  dnnl_engine_destroy(cache->engine);
  pthread_mutex_destroy(&cache->lock);
  free(cache);
}

Cache *fuseDnnlGetCache(FuseState *state) {
  static const FuseLibrary kLibrary = {createCache, destroyCache};
  return fuseGetLibraryState(state, &kLibrary);
}

dnnl_engine_t fuseDnnlGetEngine(const Cache *cache) { return cache->engine; }

static dnnl_status_t createEntry(Entry **result, dnnl_engine_t engine,
                                 const Request *request, int64_t threads) {
  size_t bytes = request->numWords * sizeof(int64_t);
  Entry *entry = calloc(1, sizeof *entry + bytes);
  if (!entry)
    return dnnl_out_of_memory;
  atomic_init(&entry->users, 1);
  entry->threads = threads;
  entry->numWords = request->numWords;
  memcpy(entry->words, request->words, bytes);

  Primitive *primitive = &entry->primitive;
  dnnl_status_t status = fuseDnnlChoose(primitive, engine, request);
  if (!status)
    status = fuseDnnlGenerate(primitive, engine, request);
  if (status)
    fuseDnnlRelease(primitive);
  else
    *result = entry;
  return status;
}

static bool answers(const Entry *entry, const Request *request,
                    int64_t threads) {
  return entry->threads == threads && entry->numWords == request->numWords &&
         memcmp(entry->words, request->words,
                entry->numWords * sizeof(int64_t)) == 0;
}

dnnl_status_t fuseDnnlAcquire(Cache *cache, const Request *request,
                              int64_t threads, Primitive **primitive) {
  pthread_mutex_lock(&cache->lock);
  Entry **entries = cache->entries;
  int slot = 0;
  while (slot < FUSE_DNNL_CACHE_SIZE - 1 && entries[slot] &&
         !answers(entries[slot], request, threads))
    ++slot;

  Entry *entry = entries[slot];
  dnnl_status_t status = dnnl_success;
  if (!entry || !answers(entry, request, threads)) {
    status = createEntry(&entry, cache->engine, request, threads);
    if (!status)
      fuseDnnlRelease((Primitive *)entries[slot]);
  }
  if (!status) {
    for (; slot > 0; --slot)
      entries[slot] = entries[slot - 1];
    entries[0] = entry;
    atomic_fetch_add(&entry->users, 1);
    *primitive = &entry->primitive;
  }
  pthread_mutex_unlock(&cache->lock);
  return status;
}

static dnnl_status_t fill(Reordered *copy, dnnl_engine_t engine) {
  copy->bytes = (int64_t)dnnl_memory_desc_get_size(copy->to);
  copy->data = fuseAllocate(copy->bytes);
  if (!copy->data)
    return dnnl_out_of_memory;
  return fuseDnnlCopy(engine, copy->from, copy->source, copy->to, copy->data);
}

static dnnl_status_t addReordered(Cache *cache, const void *source,
                                  ConstLayout from, ConstLayout to) {
  Reordered *copy = calloc(1, sizeof *copy);
  if (!copy)
    return dnnl_out_of_memory;
  copy->source = source;
  copy->next = cache->weights;
  dnnl_status_t status = cloneLayout(&copy->from, from);
  if (!status)
    status = cloneLayout(&copy->to, to);
  if (!status)
    status = fill(copy, cache->engine);
  if (status)
    destroyReordered(copy);
  else
    cache->weights = copy;
  return status;
}

dnnl_status_t fuseDnnlReorder(Cache *cache, const Primitive *primitive,
                              void **weights) {
  ConstLayout from = primitive->givenWeights;
  ConstLayout to = primitive->layouts[FUSE_DNNL_WEIGHTS];
  pthread_mutex_lock(&cache->lock);
  Reordered *copy = cache->weights;
  while (copy && !(copy->source == *weights &&
                   dnnl_memory_desc_equal(copy->from, from) &&
                   dnnl_memory_desc_equal(copy->to, to)))
    copy = copy->next;
  dnnl_status_t status =
      copy ? dnnl_success : addReordered(cache, *weights, from, to);
  if (!status)
    *weights = (copy ? copy : cache->weights)->data;
  pthread_mutex_unlock(&cache->lock);
  return status;
}
