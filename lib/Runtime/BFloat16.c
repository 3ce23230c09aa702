// Rounds to bfloat16, to nearest with ties to even.

#include "Fuse/Runtime/BFloat16.h"

#include <math.h>
#include <stdint.h>

typedef union Float {
  float value;
  uint32_t bits;
} Float;

static float narrow(Float wide) {
  uint32_t upper = wide.bits >> 16;
  uint32_t quietNan = upper | 0x40;
  uint32_t rounded = (wide.bits + 0x7fff + (upper & 1)) >> 16;
  return (Float){.bits = isnan(wide.value) ? quietNan : rounded}.value;
}

__attribute__((weak)) float fuseFloatToBFloat16(float value) {
  return narrow((Float){value});
}

__attribute__((weak)) float fuseDoubleToBFloat16(double value) {
  // Rounding to odd on the way keeps the second rounding from seeing a tie.
  Float odd = {(float)value};
  if (!isnan(value) && odd.value != value) {
    odd.bits -= fabsf(odd.value) > fabs(value);
    odd.bits |= 1;
  }
  return narrow(odd);
}
