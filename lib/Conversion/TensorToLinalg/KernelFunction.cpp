// The arguments, temporaries and work of a kernel's function.

#include "KernelFunction.h"
#include "Fuse/Dialect/Exec/IR/Functions.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;
using ftensor::Access;
using ftensor::Dim;
using ftensor::getStorageType;

static llvm::hash_code hashBody(func::FuncOp function) {
  llvm::hash_code hash(0);
  function.getBody().walk([&](Operation *op) {
    hash =
        llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                     op, OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

func::FuncOp KernelLibrary::intern(func::FuncOp function) {
  SmallVector<func::FuncOp> &candidates =
      byHash[{function.getFunctionType(), hashBody(function)}];
  for (func::FuncOp known : candidates) {
    if (OperationEquivalence::isRegionEquivalentTo(
            &known.getBody(), &function.getBody(),
            OperationEquivalence::IgnoreLocations)) {
      function.erase();
      return known;
    }
  }
  symbols.insert(function);
  candidates.push_back(function);
  return function;
}

void KernelLibrary::eraseUnused() && {
  DenseSet<Operation *> called;
  symbols.getOp()->walk(
      [&](func::CallOp call) { called.insert(lookup(call)); });
  for (const auto &[key, functions] : byHash)
    for (func::FuncOp function : functions)
      if (!called.contains(function))
        symbols.erase(function);
}

KernelFunction::KernelFunction(StringRef name, Location loc,
                               ArrayRef<ftensor::Loop> loops)
    : LinalgBuilder(loc), loops(loops),
      function(func::FuncOp::create(
          loc, name, FunctionType::get(loc.getContext(), {}, {}))) {
  function->setPrivate();
  builder.setInsertionPointToEnd(function->addEntryBlock());
}

OpFoldResult KernelFunction::getSize(const Extent &extent) {
  Extent inside = extent.getFactor();
  for (Value symbol : extent.getSymbols()) {
    unsigned position = llvm::find(symbols, symbol) - symbols.begin();
    if (position == symbols.size()) {
      symbols.push_back(symbol);
      (void)function->insertArgument(position, builder.getIndexType(), {},
                                     builder.getLoc());
    }
    inside = inside * Extent(function->getArgument(position));
  }
  return inside.materialize(builder, builder.getLoc());
}

Value KernelFunction::getSizeValue(const Extent &extent) {
  return getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                         getSize(extent));
}

Value KernelFunction::addOffset(const Extent &offset) {
  if (!offset.isStatic())
    return getSizeValue(offset);
  unsigned position = symbols.size() + offsets.size();
  offsets.push_back(offset.getStatic());
  (void)function->insertArgument(position, builder.getIndexType(), {},
                                 builder.getLoc());
  return function->getArgument(position);
}

Extent KernelFunction::countPoints(ArrayRef<unsigned> domain) const {
  Extent count;
  for (unsigned loop : domain)
    count = count * loops[loop].extent;
  return count;
}

Value KernelFunction::addBuffer(const Access &access) {
  bool kernelReadsAll = llvm::none_of(access.dims, [](const Dim &dim) {
    return dim.loop || dim.lookup || dim.offset != 0 || dim.isStrided();
  });
  SmallVector<OpFoldResult> sizes;
  Extent touched = ftensor::getStorageBytes(access.elementType);
  for (const Dim &dim : access.dims) {
    sizes.push_back(getSize(dim.extent));
    if (dim.loop)
      touched = touched * loops[*dim.loop].extent;
    else if (kernelReadsAll)
      touched = touched * dim.extent;
  }
  bytes.push_back(touched);
  buffers.push_back(access);

  auto type = RankedTensorType::get(decomposeMixedValues(sizes).first,
                                    getStorageType(access.elementType));
  unsigned position = function->getNumArguments();
  (void)function->insertArgument(position, type, {}, builder.getLoc());
  if (access.buffer)
    function->setArgAttr(position,
                         bufferization::BufferizationDialect::kWritableAttrName,
                         builder.getBoolAttr(false));
  // The view ties a dynamic shape to the sizes, so that equal ones look equal.
  return builder.createOrFold<ftensor::ViewOp>(function->getArgument(position),
                                               sizes);
}

Value KernelFunction::addDestination(const Access &access) {
  Value tensor = addBuffer({nullptr, access.elementType, access.dims});
  buffers.back().buffer = access.buffer;
  // The call that first wrote to it has counted all its bytes.
  if (access.buffer)
    bytes.pop_back();
  return tensor;
}

LoopTensor KernelFunction::addInput(const Access &access) {
  LoopTensor operand{addBuffer(access), {}, access.elementType};
  SmallVector<OpFoldResult> starts, sizes, steps;
  SmallVector<int64_t> shape;
  bool isWhole = true;
  // Such readers are mostly the steps of an unrolled loop.
  bool isOneOfMany = access.buffer && ftensor::hasManyReaders(access.buffer);
  for (const Dim &dim : access.dims) {
    Extent span = dim.loop ? loops[*dim.loop].extent : Extent(1);
    isWhole &= dim.loop && span == dim.extent && !dim.isStrided();
    if (isOneOfMany && span != dim.extent)
      starts.push_back(addOffset(dim.offset));
    else
      starts.push_back(builder.getIndexAttr(dim.offset));
    if (dim.shift != 0)
      starts.back() = builder.createOrFold<arith::AddIOp>(
          getSizeValue(dim.shift),
          getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                          starts.back()));
    sizes.push_back(getSize(span));
    steps.push_back(builder.getIndexAttr(dim.step));
    if (dim.loop) {
      operand.loops.push_back(*dim.loop);
      shape.push_back(span.getStatic());
    }
  }
  if (isWhole)
    return operand;
  // Even an empty slice must start at an element, and there may be none.
  if (llvm::is_contained(shape, 0))
    return addTemporary(operand.loops, operand.element);
  operand.tensor = tensor::ExtractSliceOp::create(
      builder, RankedTensorType::get(shape, getStorageType(operand.element)),
      operand.tensor, starts, sizes, steps);
  return operand;
}

LoopTensor KernelFunction::addOutput(const Access &access) {
  return addInput({nullptr, access.elementType, access.dims});
}

LoopTensor KernelFunction::addTemporary(ArrayRef<unsigned> dims, Type element) {
  auto sizes = llvm::map_to_vector(
      dims, [&](unsigned loop) { return getSize(loops[loop].extent); });
  return {tensor::EmptyOp::create(builder, sizes, getStorageType(element)),
          SmallVector<unsigned, 4>(dims), element};
}

SmallVector<LoopTensor> KernelFunction::update(ArrayRef<unsigned> domain,
                                               ArrayRef<LoopTensor> inputs,
                                               ArrayRef<LoopTensor> outputs,
                                               Body body) {
  SmallVector<LoopTensor> results =
      LinalgBuilder::update(domain, inputs, outputs, body);
  auto generic = results.front().tensor.getDefiningOp<linalg::GenericOp>();
  addFlops(
      llvm::count_if(generic.getBody()->without_terminator(),
                     [](Operation &op) { return op.getNumOperands() > 0; }),
      domain);
  return results;
}

void KernelFunction::addFlops(int64_t count, ArrayRef<unsigned> domain) {
  flops.push_back(countPoints(domain) * count);
}

void KernelFunction::scaleWork(const Extent &factor) {
  for (Extent &term : llvm::concat<Extent>(flops, bytes))
    term = term * factor;
}

func::CallOp KernelFunction::finish(ValueRange results, KernelLibrary &library,
                                    OpBuilder &caller) {
  auto sum = [&](ArrayRef<Extent> terms) {
    AffineExpr total = builder.getAffineConstantExpr(0);
    for (const Extent &extent : terms) {
      AffineExpr term = builder.getAffineConstantExpr(1);
      for (Value symbol : extent.getSymbols())
        term = term * builder.getAffineSymbolExpr(llvm::find(symbols, symbol) -
                                                  symbols.begin());
      total = total + term * extent.getFactor();
    }
    return total;
  };
  for (const Extent &term : llvm::concat<Extent>(flops, bytes))
    (void)getSize(term); // Makes each symbol of the sums an argument.
  fexec::markAsKernel(*function, AffineMap::get(0, symbols.size(),
                                                {sum(flops), sum(bytes)},
                                                builder.getContext()));
  func::ReturnOp::create(builder, results);
  function->setType(builder.getFunctionType(function->getArgumentTypes(),
                                            results.getTypes()));

  Location glue = caller.getUnknownLoc();
  SmallVector<Value> operands = symbols;
  for (int64_t offset : offsets)
    operands.push_back(arith::ConstantIndexOp::create(caller, glue, offset));
  for (const Access &access : buffers) {
    Type storage = getStorageType(access.elementType);
    operands.push_back(
        access.buffer
            ? access.view(caller, glue, storage)
            : tensor::EmptyOp::create(
                  caller, glue,
                  Extent::materialize(caller, glue, access.getExtents()),
                  storage));
  }
  return func::CallOp::create(caller, builder.getLoc(),
                              library.intern(function.release()), operands);
}
