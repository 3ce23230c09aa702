// Describes each kernel, and traces what it reads.

#include "KernelList.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Support/ControlFlow.h"
#include "Fuse/Support/Provenance.h"
#include "Lowering.h"
#include "mlir/IR/Remarks.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// The buffers that `calls` may be given.
static SetVector<Value> findBuffers(ArrayRef<Operation *> calls) {
  SetVector<Value> buffers;
  for (Operation *call : calls)
    for (Value operand : call->getOperands())
      if (isa<TensorType>(operand.getType()))
        buffers.insert(stripViews(operand));
  for (size_t next = 0; next < buffers.size(); ++next)
    for (OpOperand *incoming : getIncoming(buffers[next]))
      buffers.insert(stripViews(incoming->get()));
  return buffers;
}

KernelList::KernelList(func::FuncOp entry)
    : entry(entry),
      hasControlFlow(llvm::any_of(llvm::make_pointer_range(entry.front()),
                                  isControlFlow)) {}

void KernelList::add(Operation *op, Operation *call,
                     ArrayRef<func::CallOp> preparations) {
  auto calls = llvm::to_vector_of<Operation *>(preparations);
  calls.push_back(call);
  KernelInfo &info = kernels.emplace_back();
  info.kind = getKernelKind(op).str();
  auto backend = call->getAttrOfType<StringAttr>(kBackendAttr);
  info.backend = backend ? backend.str() : "generated";
  if (auto reason = op->getAttrOfType<StringAttr>(kReasonAttr))
    info.reason = reason.str();
  llvm::append_range(info.nodes, getSourceNodes(op->getLoc()));
  llvm::append_range(info.rules, getRules(op->getLoc()));
  auto saved = op->getAttrOfType<IntegerAttr>(kSavedBytesAttr);
  if (!saved || saved.getInt() >= 0)
    info.savedBytes = saved ? saved.getInt() : 0;

  remark::passed(op->getLoc(),
                 remark::RemarkOpts::name(info.kind).category("fuse"))
      << remark::metric("nodes", llvm::join(info.nodes, ", "))
      << remark::metric("backend", info.backend)
      << remark::metric("saved_bytes", info.savedBytes
                                           ? std::to_string(*info.savedBytes)
                                           : "dynamic");

  for (Value buffer : findBuffers(calls)) {
    auto producer = positions.find(buffer.getDefiningOp());
    if (auto argument = dyn_cast<BlockArgument>(buffer);
        argument && argument.getOwner() == &entry.front())
      info.inputs.push_back(argument.getArgNumber());
    else if (producer != positions.end() &&
             !llvm::is_contained(info.producers, producer->second))
      info.producers.push_back(producer->second);
  }
  positions[call] = static_cast<int64_t>(kernels.size()) - 1;
  // Simplifying control flow may drop calls, or change their order.
  if (hasControlFlow || !preparations.empty())
    for (Operation *each : calls)
      each->setAttr(fexec::kRecordAttr,
                    Builder(call).getI64IntegerAttr(positions[call]));
}

std::vector<KernelInfo> KernelList::take() {
  for (OpOperand &result : entry.front().back().getOpOperands())
    if (auto writer = positions.find(stripViews(result.get()).getDefiningOp());
        writer != positions.end())
      kernels[writer->second].outputs.push_back(result.getOperandNumber());
  return std::move(kernels);
}
