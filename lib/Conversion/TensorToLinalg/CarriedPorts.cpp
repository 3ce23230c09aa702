// Undoes in the manifest what fuse-carry did to a function's signature.

#include "CarriedPorts.h"
#include "Fuse/Dialect/Fuse/IR/Carried.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"

using namespace mlir;
using namespace mlir::fuse;

LogicalResult fuse::restoreSourcePorts(ModuleOp module, EntryInfo &entry) {
  auto caches = llvm::filter_to_vector(
      getCarried(module),
      [](fexec::CarriedAttr carried) { return fuseIsCache(getKind(carried)); });
  auto count = static_cast<int64_t>(caches.size());
  int64_t numInputs = llvm::size(entry.inputs) - count;
  int64_t numOutputs = llvm::size(entry.outputs) + count;
  DenseMap<int64_t, fexec::PortAttr> dropped;
  for (fexec::CarriedAttr cache : caches)
    if (cache.getInput() >= numInputs || *cache.getOutput() >= numOutputs ||
        !dropped.try_emplace(*cache.getOutput(), cache.getPort()).second)
      return emitError(module.getLoc())
             << "'" << kCarriedAttr << "' does not fit @" << entry.name;
  entry.inputs.resize(numInputs);

  SmallVector<int64_t> returned;
  for (int64_t position : llvm::seq(numOutputs)) {
    fexec::PortAttr port = dropped.lookup(position);
    if (!port) {
      returned.push_back(position);
      continue;
    }
    PortInfo info{port.getName().str(), port.getType(), {}};
    for (Attribute name : fexec::getItems(port.getDims()))
      info.dimNames.push_back(cast<StringAttr>(name).str());
    entry.outputs.insert(entry.outputs.begin() + position, info);
  }
  for (KernelInfo &kernel : entry.kernels) {
    for (int64_t &input : kernel.inputs)
      input = input < numInputs ? input : caches[input - numInputs].getInput();
    for (int64_t &output : kernel.outputs)
      output = returned[output];
  }
  return success();
}
