// Tells whether this CPU can run code that was compiled elsewhere.

#ifndef FUSE_RUNTIME_FEATURES_H
#define FUSE_RUNTIME_FEATURES_H

#ifdef __cplusplus
extern "C" {
#endif

/// Returns null, or names the extensions among `features` ("+avx2,+fma", those
/// of `cpu`) that this machine lacks. The text lasts until the thread's next
/// call. Extensions that generated code never uses, such as "aes", do not
/// count. Those of x86-64 and of AArch64 are known.
const char *fuseCheckCpu(const char *cpu, const char *features);

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_FEATURES_H
