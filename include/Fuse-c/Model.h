// The C API: compiles a model and runs it in this process. Link with -lFuse.
// docs/abi.md has an example.

#ifndef FUSE_C_MODEL_H
#define FUSE_C_MODEL_H

#include "Fuse/Runtime/Runtime.h"

#include <signal.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Changes whenever a declaration here changes incompatibly.
#define FUSE_API_VERSION 1
/// The `FUSE_API_VERSION` that the library was built with.
int32_t fuseGetApiVersion(void);

/// Functions that can fail return null, or an error for the caller to destroy.
typedef struct FuseError FuseError;
const char *fuseErrorGetMessage(const FuseError *error);
void fuseErrorDestroy(FuseError *error);

/// Any number of threads may use a model at once.
typedef struct FuseModel FuseModel;

/// A flag of fuse-run without its dashes: {"cpu", "x86-64-v3"}, or
/// {"shape", "input_ids:1x128"}.
typedef struct FuseOption {
  const char *name;
  const char *value;
} FuseOption;

/// Compiles an ONNX model, or MLIR from any stage.
FuseError *fuseModelCompileFile(const char *path, const FuseOption *options,
                                size_t optionCount, FuseModel **model);
/// The same from memory, which is not needed afterwards. Messages call it
/// `name`.
FuseError *fuseModelCompileBuffer(const void *data, size_t bytes,
                                  const char *name, const FuseOption *options,
                                  size_t optionCount, FuseModel **model);
void fuseModelDestroy(FuseModel *model);

/// What an ONNX model declares, as JSON for `fuseStringDestroy`: its metadata,
/// inputs and outputs. Neither compiles anything, or reads weights.
FuseError *fuseModelDescribeFile(const char *path, char **json);
FuseError *fuseModelDescribeBuffer(const void *data, size_t bytes,
                                   const char *name, char **json);

/// Has this thread's compilations fail soon after `*flag` becomes non-zero,
/// which a signal handler or another thread may do. Null ends the watch.
void fuseWatchInterrupt(const volatile sig_atomic_t *flag);

/// Writes the files that fuse-compile would. A null `name` is "model".
FuseError *fuseModelSave(const FuseModel *model, const char *folder,
                         const char *name);
/// Loads those files. A null `name` is the folder's only model, or "model". The
/// options are "threads", "perf-map" and "map-weights".
FuseError *fuseModelLoad(const char *folder, const char *name,
                         const FuseOption *options, size_t optionCount,
                         FuseModel **model);

/// A whole model in memory, for sending to another process.
typedef struct FuseSnapshot {
  /// The code and its description.
  char *image;
  size_t imageBytes;
  const void *weights;
  size_t weightsBytes;
} FuseSnapshot;

/// The image is for `fuseStringDestroy`. The weights are the model's own.
FuseError *fuseModelGetSnapshot(const FuseModel *model, FuseSnapshot *snapshot);
/// Copies what it needs of `snapshot`.
FuseError *fuseModelRestore(const FuseSnapshot *snapshot, FuseModel **model);

/// An input or output. What it points to lives as long as the model.
typedef struct FusePort {
  const char *name;
  /// As NumPy calls it: "float32", "int64", "bool", "bfloat16".
  const char *type;
  size_t rank;
  /// Negative for a dimension that each call decides.
  const int64_t *dims;
  /// Empty for a dimension without a name.
  const char *const *dimNames;
} FusePort;

const FusePort *fuseModelGetInputs(const FuseModel *model, size_t *count);
const FusePort *fuseModelGetOutputs(const FuseModel *model, size_t *count);
FuseError *fuseModelFindInput(const FuseModel *model, const char *name,
                              size_t *index);

/// Dense, row-major, and aligned to the size of an element.
typedef struct FuseTensor {
  const char *type;
  size_t rank;
  const int64_t *dims;
  void *data;
} FuseTensor;

/// Checks the inputs, whose data may be null, and writes every dimension of
/// every output to `outputDims`. Those that depend on data are -1.
FuseError *fuseModelPlan(const FuseModel *model, const FuseTensor *inputs,
                         size_t inputCount, int64_t *outputDims);

/// Fills `outputs`, which must have the planned shapes and overlap nothing. One
/// whose shape depends on data must turn out to have the shape that it is
/// given. `profile` is null, or a record for each kernel, to which the call
/// adds.
FuseError *fuseModelRun(const FuseModel *model, const FuseTensor *inputs,
                        size_t inputCount, const FuseTensor *outputs,
                        size_t outputCount, FuseKernelProfile *profile);

/// The outputs of one call, and their memory. They outlive the model.
typedef struct FuseOutputs FuseOutputs;

/// As `fuseModelRun`, but into new memory, so no shape need be known before.
/// `*outputs` is null on failure.
FuseError *fuseModelRunAllocating(const FuseModel *model,
                                  const FuseTensor *inputs, size_t inputCount,
                                  FuseKernelProfile *profile,
                                  FuseOutputs **outputs);
const FuseTensor *fuseOutputsGetTensors(const FuseOutputs *outputs,
                                        size_t *count);
void fuseOutputsDestroy(FuseOutputs *outputs);

/// One conversation with a model that was compiled with the option "carry": the
/// tensors that go from each call's outputs to the next one's inputs. Threads
/// take turns in one state, and any number of states may run at once. A
/// function that fails leaves the state as it was.
typedef struct FuseModelState FuseModelState;

/// Makes an empty state, which must be destroyed before the model.
FuseError *fuseModelStart(const FuseModel *model, FuseModelState **state);
FuseError *fuseModelStateCopy(FuseModelState *state, FuseModelState **copy);
void fuseModelStateDestroy(FuseModelState *state);

/// The ports of a state's calls: those that are not carried.
const FusePort *fuseModelGetStateInputs(const FuseModel *model, size_t *count);
const FusePort *fuseModelGetStateOutputs(const FuseModel *model, size_t *count);

/// As the functions of a model.
FuseError *fuseModelStatePlan(FuseModelState *state, const FuseTensor *inputs,
                              size_t inputCount, int64_t *outputDims);
FuseError *fuseModelStateRun(FuseModelState *state, const FuseTensor *inputs,
                             size_t inputCount, const FuseTensor *outputs,
                             size_t outputCount, FuseKernelProfile *profile);
FuseError *fuseModelStateRunAllocating(FuseModelState *state,
                                       const FuseTensor *inputs,
                                       size_t inputCount,
                                       FuseKernelProfile *profile,
                                       FuseOutputs **outputs);

/// The positions in its caches.
int64_t fuseModelStateGetLength(FuseModelState *state);
/// Keeps only the first `length` of those. With 0 the state is as a new one.
FuseError *fuseModelStateTruncate(FuseModelState *state, int64_t length);
/// Makes row `i` of the batch what row `rows[i]` was. There are then `count`.
FuseError *fuseModelStateReorder(FuseModelState *state, const int64_t *rows,
                                 size_t count);

/// These copy the value of the carried input `name`, which starts as zeros.
FuseError *fuseModelStateSet(FuseModelState *state, const char *name,
                             const FuseTensor *value);
FuseError *fuseModelStateGet(FuseModelState *state, const char *name,
                             FuseOutputs **value);

size_t fuseModelGetKernelCount(const FuseModel *model);

/// The report as JSON, for the caller to destroy.
char *fuseModelGetReport(const FuseModel *model);
void fuseStringDestroy(char *text);

/// The module's text if the option "stop-after" cut the pipeline short, or else
/// null. It lives as long as the model.
const char *fuseModelGetStoppedIR(const FuseModel *model);

#ifdef __cplusplus
}
#endif

#endif // FUSE_C_MODEL_H
