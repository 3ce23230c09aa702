// The conversions to bfloat16 that LLVM's code calls and that libgcc lacks
// before version 13. The result is the low half of a floating-point register.

#ifndef FUSE_RUNTIME_BFLOAT16_H
#define FUSE_RUNTIME_BFLOAT16_H

#ifdef __cplusplus
extern "C" {
#endif

float fuseFloatToBFloat16(float value) __asm__("__truncsfbf2");
float fuseDoubleToBFloat16(double value) __asm__("__truncdfbf2");

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_BFLOAT16_H
