// Keeps what a call overwrites in its caches, until the call has succeeded. A
// record is the elements of one position of one row, and then a `Place`.

#include "Tensors.h"

#include <stdlib.h>
#include <string.h>

typedef struct Place {
  const Tensor *cache;
  int64_t row, position;
} Place;

static Box locate(Place place) {
  Box box = fuseGetBox(place.cache);
  fuseNarrowBox(&box, 0, place.row, 1);
  fuseNarrowBox(&box, place.cache->carried->axis, place.position, 1);
  return box;
}

static bool save(FuseCarry *carry, Place place) {
  Box box = locate(place);
  size_t end = carry->savedBytes + fuseCountBoxBytes(&box) + sizeof place;
  if (end > carry->savedRoom) {
    char *larger = realloc(carry->saved, 2 * end);
    if (!larger)
      return false;
    carry->saved = larger;
    carry->savedRoom = 2 * end;
  }
  Box copy = fuseGetDenseBox(&box, carry->saved + carry->savedBytes);
  fuseCopyBox(&copy, &box);
  memcpy(carry->saved + end - sizeof place, &place, sizeof place);
  carry->savedBytes = end;
  return true;
}

int32_t fuseSavePositions(FuseCall *call, int64_t cache,
                          const int64_t *positions, int64_t rows,
                          int64_t count) {
  const Tensor *tensor = call->carry ? call->carry->caches[cache] : NULL;
  if (!tensor || !tensor->hasValue)
    return FUSE_OK;
  int64_t length = tensor->dims[tensor->carried->axis];
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < count; ++i) {
      int64_t position = *positions++;
      if (position >= 0 && position < length &&
          !save(call->carry, (Place){tensor, row, position})) {
        call->message = "cannot allocate a copy of what the call overwrites";
        return FUSE_OUT_OF_MEMORY;
      }
    }
  }
  return FUSE_OK;
}

void fuseRestorePositions(FuseCarry *carry) {
  while (carry->savedBytes > 0) {
    Place place;
    carry->savedBytes -= sizeof place;
    memcpy(&place, carry->saved + carry->savedBytes, sizeof place);
    Box box = locate(place);
    carry->savedBytes -= fuseCountBoxBytes(&box);
    Box copy = fuseGetDenseBox(&box, carry->saved + carry->savedBytes);
    fuseCopyBox(&box, &copy);
  }
}
