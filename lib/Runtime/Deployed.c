// Loads a model that was compiled beforehand, and checks and makes its calls.

#include "Fuse/Runtime/Deployed.h"
#include "Fuse/Runtime/Features.h"
#include "Fuse/Runtime/Workspaces.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct FuseDeployed {
  const FuseDeployedCode *code;
  const void *weights;
  void (*freeWeights)(const void *);
  FuseState *state;
  int64_t threads;
};

struct FuseDeployedState {
  const FuseDeployed *model;
  FuseCarry *carry;
  pthread_mutex_t lock;
};

/// The ports that a call has: all, or with a state those that are not carried.
typedef struct Callee {
  const FuseDeployed *model;
  FuseCarry *carry;
  FuseDeployedPorts inputs, outputs;
} Callee;

__attribute__((format(printf, 1, 2))) static const char *
fail(const char *format, ...) {
  static _Thread_local char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return message;
}

/// libgomp's idle threads would crash if it left with the model's library.
static void pinThreadPool(void) {
  void *pool = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  if (pool)
    dlclose(pool);
}

const char *fuseDeployedLoad(const FuseDeployedCode *code,
                             const char *weightsPath, bool mapWeights,
                             int64_t threads, FuseDeployed **model) {
  if (model)
    *model = NULL;
  if (!model || !weightsPath)
    return "the path or the place for the model is null";
  if (threads < 0 || threads > FUSE_MAX_THREADS)
    return fail("the threads must be from 0 to %d, not %" PRId64,
                FUSE_MAX_THREADS, threads);
  const char *why = fuseCheckCpu(code->cpu, code->features);
  if (why)
    return why;
  const void *weights = NULL;
  why = (mapWeights ? fuseMapWeights
                    : fuseReadWeights)(weightsPath, code->weightsId, &weights);
  if (why)
    return fail("cannot load '%s': %s", weightsPath, why);
  void (*freeWeights)(const void *) =
      mapWeights ? fuseUnmapWeights : fuseReleaseWeights;

  if (!threads)
    threads = code->threads ? code->threads : fuseDefaultThreads();
  FuseState *state = fuseCreateState();
  *model = state ? malloc(sizeof **model) : NULL;
  if (!*model) {
    fuseDestroyState(state);
    freeWeights(weights);
    return "cannot allocate the model's state";
  }
  **model = (FuseDeployed){code, weights, freeWeights, state, threads};
  pinThreadPool();
  return NULL;
}

void fuseDeployedUnload(FuseDeployed *model) {
  if (!model)
    return;
  fuseDestroyState(model->state);
  model->freeWeights(model->weights);
  free(model);
}

static void *getData(const FuseDeployedPort *port, const void *tensors) {
  void *data = NULL;
  memcpy((void *)&data, (const char *)tensors + port->offset, sizeof data);
  return data;
}

static void setData(const FuseDeployedPort *port, void *tensors, void *data) {
  memcpy((char *)tensors + port->offset, (void *)&data, sizeof data);
}

static int64_t *getDims(const FuseDeployedPort *port, const void *tensors) {
  return (int64_t *)((char *)tensors + port->offset + sizeof(void *));
}

/// Negative if a dimension is, or if the size overflows.
static int64_t countBytes(const FuseDeployedPort *port, const int64_t *dims) {
  int64_t bytes = port->elementBytes;
  bool isEmpty = false;
  for (size_t axis = 0; axis < port->rank; ++axis) {
    isEmpty |= dims[axis] == 0;
    if (dims[axis] < 0 ||
        (dims[axis] && __builtin_mul_overflow(bytes, dims[axis], &bytes)))
      return -1;
  }
  return isEmpty ? 0 : bytes;
}

static const char *checkDims(const FuseDeployedPort *port, const char *role,
                             const int64_t *given, const int64_t *wanted) {
  for (size_t axis = 0; axis < port->rank; ++axis)
    if (wanted[axis] >= 0 && given[axis] != wanted[axis])
      return fail("dimension %zu of the %s '%s' is %" PRId64
                  ", but must be %" PRId64,
                  axis, role, port->name, given[axis], wanted[axis]);
  if (countBytes(port, given) < 0)
    return fail("the %s '%s' has a negative dimension, or is too large", role,
                port->name);
  return NULL;
}

static const char *checkData(const FuseDeployedPort *port, const char *role,
                             const void *tensors) {
  const void *data = getData(port, tensors);
  if (data ? (uintptr_t)data % port->elementBytes == 0
           : countBytes(port, getDims(port, tensors)) == 0)
    return NULL;
  return fail("the data of the %s '%s' is null or misaligned", role,
              port->name);
}

static bool dependsOnData(const FuseDeployedPort *port,
                          const int64_t *planned) {
  for (size_t axis = 0; axis < port->rank; ++axis)
    if (planned[axis] == -1)
      return true;
  return false;
}

/// Gives an output its planned dimensions, unless it has memory for others.
static const char *planOutput(const FuseDeployedPort *port, void *outputs,
                              const int64_t *planned) {
  int64_t *dims = getDims(port, outputs);
  if (!getData(port, outputs)) {
    memcpy(dims, planned, port->rank * sizeof *dims);
    if (dependsOnData(port, planned))
      return NULL;
  }
  return checkDims(port, "output", dims, planned);
}

/// `dims` has room for those of the inputs and then those of the outputs.
static const char *plan(const Callee *callee, const void *inputs, void *outputs,
                        int64_t *dims, FuseCall *call) {
  const FuseDeployed *model = callee->model;
  const FuseDeployedCode *code = model->code;
  *call = (FuseCall){.inputDims = dims,
                     .threads = model->threads,
                     .outputDims = dims + callee->inputs.dimCount,
                     .weights = model->weights,
                     .state = model->state,
                     .carry = callee->carry};
  const char *why = NULL;
  for (size_t i = 0; !why && i < callee->inputs.count; ++i) {
    const FuseDeployedPort *port = &callee->inputs.list[i];
    memcpy(dims, getDims(port, inputs), port->rank * sizeof *dims);
    why = checkDims(port, "input", dims, port->dims);
    dims += port->rank;
  }
  if (!why && (code->carried ? fuseCarryPlan(code->carried, call)
                             : code->plan(call)) != FUSE_OK)
    why = call->message;
  for (size_t i = 0; !why && i < callee->outputs.count; ++i) {
    why = planOutput(&callee->outputs.list[i], outputs, dims);
    dims += callee->outputs.list[i].rank;
  }
  return why;
}

/// Where one output goes.
typedef struct Destination {
  /// Its part of the call's `outputDims`.
  const int64_t *dims;
  /// New memory, which becomes the caller's or is freed.
  void *allocated;
  bool isHandedOver;
} Destination;

/// What `run` takes for an output: the caller's memory, new memory, or a place
/// for the address of what it allocates itself.
static const char *provideOutput(const FuseDeployedPort *port,
                                 const void *outputs, Destination *destination,
                                 void **data) {
  *data = getData(port, outputs);
  const char *why = *data ? checkData(port, "output", outputs) : NULL;
  if (destination->isHandedOver)
    *data = (void *)&destination->allocated;
  if (*data)
    return why;
  int64_t bytes = countBytes(port, destination->dims);
  if (bytes != 0 && posix_memalign(data, FUSE_ALIGNMENT, bytes) != 0)
    return fail("cannot allocate %" PRId64 " bytes for the output '%s'", bytes,
                port->name);
  destination->allocated = *data;
  return NULL;
}

/// Copies what `run` has allocated to the caller's memory, if it gave any.
static const char *copyOutput(const FuseDeployedPort *port, const void *outputs,
                              const Destination *destination) {
  void *data = getData(port, outputs);
  if (!data || !destination->isHandedOver)
    return NULL;
  const char *why =
      checkDims(port, "output", getDims(port, outputs), destination->dims);
  if (!why)
    memcpy(data, destination->allocated, countBytes(port, destination->dims));
  return why;
}

static const char *execute(const FuseDeployed *model, FuseCall *call) {
  FuseWorkspace *workspace =
      fuseTakeWorkspace(model->state, call->workspaceBytes);
  if (!workspace)
    return fail("cannot allocate %" PRId64 " bytes for the workspace",
                call->workspaceBytes);
  call->workspace = workspace->data;
  const FuseDeployedCode *code = model->code;
  int32_t status = code->carried ? fuseCarryRun(code->carried, call)
                   : model->threads > 1 && code->suitsTeam
                       ? fuseRunWithTeam(code->run, call)
                       : code->run(call);
  fuseReturnWorkspace(model->state, workspace);
  return status == FUSE_OK ? NULL : call->message;
}

static const char *run(const Callee *callee, const void *inputs, void *outputs,
                       FuseCall call) {
  const char *why = NULL;
  const void *inputData[callee->inputs.count + 1];
  for (size_t i = 0; !why && i < callee->inputs.count; ++i) {
    inputData[i] = getData(&callee->inputs.list[i], inputs);
    why = checkData(&callee->inputs.list[i], "input", inputs);
  }
  const FuseDeployedPort *ports = callee->outputs.list;
  void *outputData[callee->outputs.count + 1];
  Destination destinations[callee->outputs.count + 1];
  size_t provided = 0;
  for (const int64_t *dims = call.outputDims;
       !why && provided < callee->outputs.count;
       dims += ports[provided++].rank) {
    destinations[provided] =
        (Destination){dims, NULL, dependsOnData(&ports[provided], dims)};
    why = provideOutput(&ports[provided], outputs, &destinations[provided],
                        &outputData[provided]);
  }
  call.inputs = inputData;
  call.outputs = outputData;
  if (!why)
    why = execute(callee->model, &call);
  for (size_t i = 0; !why && i < provided; ++i)
    why = copyOutput(&ports[i], outputs, &destinations[i]);

  for (size_t i = 0; i < provided; ++i) {
    if (why || getData(&ports[i], outputs)) {
      free(destinations[i].allocated);
      continue;
    }
    setData(&ports[i], outputs, destinations[i].allocated);
    memcpy(getDims(&ports[i], outputs), destinations[i].dims,
           ports[i].rank * sizeof(int64_t));
  }
  return why;
}

static const char *makeCall(const FuseDeployed *model, FuseCarry *carry,
                            const void *inputs, void *outputs, bool runs) {
  if (!model || !inputs || !outputs)
    return "the model, the inputs or the outputs are null";
  const FuseDeployedCode *code = model->code;
  Callee callee = {model, carry, carry ? code->stateInputs : code->inputs,
                   carry ? code->stateOutputs : code->outputs};
  int64_t dims[callee.inputs.dimCount + callee.outputs.dimCount + 1];
  FuseCall call;
  const char *why = plan(&callee, inputs, outputs, dims, &call);
  return why || !runs ? why : run(&callee, inputs, outputs, call);
}

const char *fuseDeployedPlan(const FuseDeployed *model, const void *inputs,
                             void *outputs) {
  return makeCall(model, NULL, inputs, outputs, /*runs=*/false);
}

const char *fuseDeployedRun(const FuseDeployed *model, const void *inputs,
                            void *outputs) {
  return makeCall(model, NULL, inputs, outputs, /*runs=*/true);
}

void fuseDeployedFreeOutputs(const FuseDeployedPorts *ports, void *outputs) {
  for (size_t i = 0; outputs && i < ports->count; ++i) {
    free(getData(&ports->list[i], outputs));
    setData(&ports->list[i], outputs, NULL);
  }
}

//===----------------------------------------------------------------------===//
// States
//===----------------------------------------------------------------------===//

static const char *const kNoState = "the state or another argument is null";

/// Takes `carry` over, which is null if there was no memory for it.
static const char *makeState(const FuseDeployed *model, FuseCarry *carry,
                             FuseDeployedState **state) {
  *state = carry ? malloc(sizeof **state) : NULL;
  if (!*state) {
    fuseCarryDestroy(carry);
    return "cannot allocate the state";
  }
  **state = (FuseDeployedState){model, carry, PTHREAD_MUTEX_INITIALIZER};
  return NULL;
}

/// Unlocks `state`, and says that it could not `action`, if there is a reason.
static const char *finish(FuseDeployedState *state, const char *action,
                          const char *why) {
  pthread_mutex_unlock(&state->lock);
  return why && action ? fail("cannot %s the state: %s", action, why) : why;
}

const char *fuseDeployedStart(const FuseDeployed *model,
                              FuseDeployedState **state) {
  if (state)
    *state = NULL;
  if (!model || !state)
    return "the model or the place for the state is null";
  return makeState(model, fuseCarryCreate(model->code->carried), state);
}

static const char *makeStateCall(FuseDeployedState *state, const void *inputs,
                                 void *outputs, bool runs) {
  if (!state)
    return kNoState;
  pthread_mutex_lock(&state->lock);
  return finish(state, NULL,
                makeCall(state->model, state->carry, inputs, outputs, runs));
}

const char *fuseDeployedStatePlan(FuseDeployedState *state, const void *inputs,
                                  void *outputs) {
  return makeStateCall(state, inputs, outputs, /*runs=*/false);
}

const char *fuseDeployedStateRun(FuseDeployedState *state, const void *inputs,
                                 void *outputs) {
  return makeStateCall(state, inputs, outputs, /*runs=*/true);
}

const char *fuseDeployedStateSet(FuseDeployedState *state, const char *input,
                                 const int64_t *dims, const void *data) {
  if (!state || !input)
    return kNoState;
  FuseDeployedPorts ports = state->model->code->inputs;
  size_t position = 0;
  while (position < ports.count &&
         strcmp(ports.list[position].name, input) != 0)
    ++position;
  if (position == ports.count)
    return fail("the model has no input '%s'", input);
  const FuseDeployedPort *port = &ports.list[position];
  const char *why = !dims && port->rank > 0
                        ? kNoState
                        : checkDims(port, "input", dims, port->dims);
  if (why || (!data && countBytes(port, dims) > 0))
    return why ? why : kNoState;
  pthread_mutex_lock(&state->lock);
  return finish(state, "set this input of",
                fuseCarrySet(state->carry, position, dims, data));
}

const char *fuseDeployedStateTruncate(FuseDeployedState *state,
                                      int64_t length) {
  if (!state)
    return kNoState;
  pthread_mutex_lock(&state->lock);
  return finish(state, "truncate", fuseCarryTruncate(state->carry, length));
}

const char *fuseDeployedStateReorder(FuseDeployedState *state,
                                     const int64_t *rows, int64_t count) {
  if (!state || !rows)
    return kNoState;
  pthread_mutex_lock(&state->lock);
  return finish(state, "reorder the rows of",
                fuseCarryReorder(state->carry, rows, count));
}

const char *fuseDeployedStateCopy(FuseDeployedState *state,
                                  FuseDeployedState **copy) {
  if (!state || !copy)
    return kNoState;
  pthread_mutex_lock(&state->lock);
  return finish(state, NULL,
                makeState(state->model, fuseCarryCopy(state->carry), copy));
}

int64_t fuseDeployedStateGetLength(FuseDeployedState *state) {
  if (!state)
    return 0;
  pthread_mutex_lock(&state->lock);
  int64_t length = fuseCarryGetLength(state->carry);
  pthread_mutex_unlock(&state->lock);
  return length;
}

void fuseDeployedStateFree(FuseDeployedState *state) {
  if (state)
    fuseCarryDestroy(state->carry);
  free(state);
}
