// The contract between generated code, its callers and the runtime library.
// docs/abi.md describes it with an example.

#ifndef FUSE_RUNTIME_RUNTIME_H
#define FUSE_RUNTIME_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The alignment in bytes of the weights and of the workspace.
#define FUSE_ALIGNMENT 64
/// The most threads that a call may ask for.
#define FUSE_MAX_THREADS 1024

typedef enum FuseStatus {
  FUSE_OK = 0,
  /// The input dimensions do not fit the model.
  FUSE_BAD_SHAPE = 1,
  /// The call met a value that it cannot use, such as an index out of range.
  FUSE_BAD_VALUE = 2,
  /// A library that runs some of the kernels reported an error.
  FUSE_LIBRARY_ERROR = 3,
  /// There is no memory for a tensor whose size `plan` could not know.
  FUSE_OUT_OF_MEMORY = 4,
} FuseStatus;

/// What one kernel did.
typedef struct FuseKernelProfile {
  double seconds;
  int64_t flops;
  int64_t bytes;
} FuseKernelProfile;

/// What libraries keep for one model between its calls, which may be
/// concurrent.
typedef struct FuseState FuseState;

/// The tensors that one conversation carries from call to call. See Carry.h.
typedef struct FuseCarry FuseCarry;

/// One call of a model. Generated code relies on the order of these fields,
/// each of which is eight bytes wide.
typedef struct FuseCall {
  /// Every dimension of every input, in order.
  const int64_t *inputDims;
  /// At least 1, and the same for `plan` and `run`.
  int64_t threads;
  /// Filled by `plan`: every dimension of every output, in order. Those that
  /// depend on data are -1 until `run` has succeeded.
  int64_t *outputDims;
  /// Set by `plan`.
  int64_t workspaceBytes;
  /// Dense row-major tensors, with one byte for each boolean.
  const void *const *inputs;
  /// For an output with a dimension of -1, the address of a `void *`. A `run`
  /// that succeeds points that at memory for the caller to `free`.
  void *const *outputs;
  const void *weights;
  void *workspace;
  /// Null, or one record for each kernel, to which `run` adds.
  FuseKernelProfile *profile;
  /// Set on failure to a string that lives as long as the model's code.
  const char *message;
  /// The model's own. It may be null if every kernel is generated.
  FuseState *state;
  /// Filled by `plan`: the length of each carried cache after the call.
  int64_t *cacheLengths;
  /// Null, or what the carried tensors belong to.
  FuseCarry *carry;
} FuseCall;

/// The type of `fuse_<entry>_plan` and `fuse_<entry>_run`. Returns a
/// `FuseStatus`.
typedef int32_t (*FuseEntryPoint)(FuseCall *call);

/// One independent piece of a kernel. Returns null, or why it failed.
typedef const char *(*FuseTask)(const void *arguments, int64_t task,
                                void *scratch);

/// Runs the tasks `[0, tasks)` of the call's `kernel`th kernel. Thread `t` gets
/// the scratch at `call->workspace + t * scratchBytes`, whose first eight bytes
/// start as zero. Returns a `FuseStatus`.
int32_t fuseLaunch(FuseCall *call, int64_t kernel, FuseTask task,
                   const void *arguments, int64_t tasks, int64_t scratchBytes,
                   int64_t flops, int64_t bytes);

/// Returns `run(call)`, with the pool's threads held for all of its kernels
/// rather than woken for each, which is faster. A library's kernels would get
/// one thread, so it suits models that are all generated.
int32_t fuseRunWithTeam(FuseEntryPoint run, FuseCall *call);

/// Returns an empty state, or null if there is no memory.
FuseState *fuseCreateState(void);
/// Frees `state`, which may be null, once no call uses it.
void fuseDestroyState(FuseState *state);

/// How to make and free one library's part of a state.
typedef struct FuseLibrary {
  void *(*create)(void);
  void (*destroy)(void *part);
} FuseLibrary;

/// The part of `library`, which the first use makes. Null if that fails.
void *fuseGetLibraryState(FuseState *state, const FuseLibrary *library);

/// What `fexec.invoke` calls from `plan`. The library's scratch starts
/// `scratchOffset` bytes into the workspace, and it raises
/// `call->workspaceBytes` to hold that. Returns a `FuseStatus`.
typedef int32_t (*FuseLibraryPlan)(FuseCall *call, const int64_t *arguments,
                                   int64_t scratchOffset);
/// What it calls from `run`, as the call's `kernel`th kernel.
typedef int32_t (*FuseLibraryRun)(FuseCall *call, const int64_t *arguments,
                                  int64_t scratchOffset, int64_t kernel);

/// `OMP_NUM_THREADS`, or else the cores that this thread's affinity and its
/// cgroups' quotas allow. At most `OMP_THREAD_LIMIT`.
int64_t fuseDefaultThreads(void);

/// Returns zeroed memory that suits weights and workspaces, on huge pages where
/// the system has them, or null.
void *fuseAllocate(int64_t bytes);
/// Frees what `fuseAllocate(bytes)` returned, which may be null.
void fuseRelease(void *memory, int64_t bytes);
/// How much `fuseAllocate(bytes)` maps.
int64_t fuseCountMappedBytes(int64_t bytes);

#define FUSE_WEIGHTS_MAGIC "FUSEWGHT"
#define FUSE_WEIGHTS_VERSION 1

/// A weights file is this header, in the machine's byte order, then the data.
typedef struct FuseWeightsHeader {
  char magic[8];
  uint64_t version;
  /// The data's XXH3, and `fuse_<entry>_weights_id` in the file's object.
  uint64_t id;
  int64_t bytes;
  /// Zeros, which align the data.
  char padding[FUSE_ALIGNMENT - 32];
} FuseWeightsHeader;

/// Reads a weights file and points `*weights` at the data. Returns null, or why
/// the file cannot be used with the object whose identifier is `id`.
const char *fuseReadWeights(const char *path, uint64_t id,
                            const void **weights);
void fuseReleaseWeights(const void *weights);

/// The same, but maps the file, so that processes share one copy. Nothing may
/// then write to the file until it is unmapped.
const char *fuseMapWeights(const char *path, uint64_t id, const void **weights);
void fuseUnmapWeights(const void *weights);

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_RUNTIME_H
