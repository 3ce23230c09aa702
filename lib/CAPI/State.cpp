// Wraps fuse::State for C.

#include "Handles.h"

#include "Fuse/Execution/State.h"

using namespace mlir;
using namespace mlir::fuse;

struct FuseModelState {
  std::unique_ptr<State> state;
};

static FuseError *wrap(llvm::Expected<std::unique_ptr<State>> made,
                       FuseModelState **place) {
  *place = made ? new FuseModelState{std::move(*made)} : nullptr;
  return toC(made.takeError());
}

FuseError *fuseModelStart(const FuseModel *model, FuseModelState **state) {
  return wrap(State::start(*model->model), state);
}

FuseError *fuseModelStateCopy(FuseModelState *state, FuseModelState **copy) {
  return wrap(state->state->copy(), copy);
}

void fuseModelStateDestroy(FuseModelState *state) { delete state; }

const FusePort *fuseModelGetStateInputs(const FuseModel *model, size_t *count) {
  *count = model->stateInputs.size();
  return model->stateInputs.data();
}

const FusePort *fuseModelGetStateOutputs(const FuseModel *model,
                                         size_t *count) {
  *count = model->stateOutputs.size();
  return model->stateOutputs.data();
}

FuseError *fuseModelStatePlan(FuseModelState *state, const FuseTensor *inputs,
                              size_t inputCount, int64_t *outputDims) {
  return toC(state->state->plan(fromC(inputs, inputCount)), outputDims);
}

FuseError *fuseModelStateRun(FuseModelState *state, const FuseTensor *inputs,
                             size_t inputCount, const FuseTensor *outputs,
                             size_t outputCount, FuseKernelProfile *profile) {
  return toC(state->state->run(fromC(inputs, inputCount),
                               fromC(outputs, outputCount), profile));
}

FuseError *fuseModelStateRunAllocating(FuseModelState *state,
                                       const FuseTensor *inputs,
                                       size_t inputCount,
                                       FuseKernelProfile *profile,
                                       FuseOutputs **outputs) {
  return toC(state->state->run(fromC(inputs, inputCount), profile), outputs);
}

int64_t fuseModelStateGetLength(FuseModelState *state) {
  return state->state->getLength();
}

FuseError *fuseModelStateTruncate(FuseModelState *state, int64_t length) {
  return toC(state->state->truncate(length));
}

FuseError *fuseModelStateReorder(FuseModelState *state, const int64_t *rows,
                                 size_t count) {
  return toC(state->state->reorder({rows, count}));
}

FuseError *fuseModelStateSet(FuseModelState *state, const char *name,
                             const FuseTensor *value) {
  return toC(state->state->set(name, fromC(value, 1).front()));
}

FuseError *fuseModelStateGet(FuseModelState *state, const char *name,
                             FuseOutputs **value) {
  std::vector<Tensor> tensors(1);
  if (llvm::Error error = state->state->get(name).moveInto(tensors.front()))
    return toC(std::move(error), value);
  return toC(std::move(tensors), value);
}
