// What all joins share: the checks on the pair, and putting the result in
// place.

#include "Join.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ftensor;

Join::Body ftensor::copyOf(Region &body) {
  return [&body](OpBuilder &builder, ValueRange arguments) {
    return inlineBody(builder, body, arguments);
  };
}

bool ftensor::isSoftmax(KernelOp op) {
  return llvm::is_contained({Anchor::Softmax, Anchor::SafeSoftmax},
                            op.getAnchor());
}

bool ftensor::takesExtreme(KernelOp op) {
  return llvm::is_contained({Anchor::Min, Anchor::Max}, op.getAnchor());
}

llvm::SmallSetVector<KernelOp, 4> ftensor::getProducers(KernelOp consumer) {
  llvm::SmallSetVector<KernelOp, 4> producers, reinterpreted;
  // Planning a join with each of its parts would take quadratic time.
  if (takesSeveralCalls(consumer))
    return producers;
  for (Value tensor :
       consumer.getTensors().drop_back(consumer.getNumResults())) {
    Value buffer = stripViews(tensor);
    auto producer = buffer.getDefiningOp<KernelOp>();
    if (!producer || producer->getBlock() != consumer->getBlock() ||
        takesSeveralCalls(producer))
      continue;
    producers.insert(producer);
    if (getElementTypeOrSelf(buffer) != getElementTypeOrSelf(tensor))
      reinterpreted.insert(producer);
  }
  producers.set_subtract(reinterpreted);
  return producers;
}

// Unlike `isBeforeInBlock`, which numbers the whole block anew after every
// join, this costs only the distance.
KernelOp ftensor::findBefore(Operation *op,
                             function_ref<bool(KernelOp)> accepts,
                             Operation *limit) {
  while ((op = op->getPrevNode()) && op != limit)
    if (auto kernel = dyn_cast<KernelOp>(op); kernel && accepts(kernel))
      return kernel;
  return nullptr;
}

KernelOp ftensor::findLastProducer(KernelOp consumer,
                                   function_ref<bool(KernelOp)> accepts) {
  auto accepted = llvm::filter_to_vector(getProducers(consumer), accepts);
  if (accepted.size() <= 1)
    return accepted.empty() ? nullptr : accepted.front();
  return findBefore(consumer, [&](KernelOp other) {
    return llvm::is_contained(accepted, other);
  });
}

bool ftensor::isOnlyReadBy(KernelOp producer, KernelOp consumer) {
  return llvm::none_of(producer.getResults(), [&](Value result) {
    return isReadBesides(result, consumer);
  });
}

bool ftensor::isReadBesides(Value value, KernelOp kernel) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isa<ViewOp>(user) ? isReadBesides(user->getResult(0), kernel)
                             : user != kernel;
  });
}

bool ftensor::runTogether(KernelOp a, KernelOp b) {
  return a->getBlock() == b->getBlock() &&
         a->hasAttr(kConstantAttr) == b->hasAttr(kConstantAttr);
}

/// The ops before `second` that depend on `first`, in order.
static SetVector<Operation *> findDependents(KernelOp first, KernelOp second) {
  SetVector<Operation *> found;
  auto findUse = [&](Operation *op) {
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp();
          source == first || found.contains(source))
        return WalkResult::interrupt();
    // A kernel's regions use nothing from outside.
    return isa<KernelOp>(op) ? WalkResult::skip() : WalkResult::advance();
  };
  for (Operation *op = first->getNextNode(); op != second;
       op = op->getNextNode())
    if (op->walk<WalkOrder::PreOrder>(findUse).wasInterrupted())
      found.insert(op);
  return found;
}

bool ftensor::hasPathAround(KernelOp first, KernelOp second) {
  SetVector<Operation *> dependents = findDependents(first, second);
  return llvm::any_of(second->getOperands(), [&](Value operand) {
    return dependents.contains(stripViews(operand).getDefiningOp());
  });
}

bool Join::checkPaths() {
  if (isOnlyReadBy(first, second))
    return true;
  unsigned distance = 0;
  for (Operation *op = first; op != second && !isDistant;
       op = op->getNextNode())
    isDistant = isa<KernelOp>(op) && distance++ > kMaxKernelsBetween;
  return isDistant || !hasPathAround(first, second);
}

Access ftensor::substituteLoops(Access access, ArrayRef<Dim> indices) {
  for (Dim &dim : access.dims) {
    if (dim.loop) {
      const Dim &index = indices[*dim.loop];
      dim.offset += dim.step * index.offset;
      if (index.shift != 0)
        dim.shift = index.shift * dim.step;
      dim.step *= index.step;
      dim.loop = index.loop;
    }
  }
  return access;
}

SmallVector<Dim> ftensor::matchLoops(unsigned numLoops, const Access &from,
                                     const Access &to) {
  SmallVector<Dim> indices;
  for (unsigned loop = 0; loop < numLoops; ++loop) {
    std::optional<unsigned> position = from.find(loop);
    indices.push_back(position ? to.dims[*position] : Dim{1, loop});
  }
  return indices;
}

/// What `op` had saved, plus its results that `kernel` no longer stores.
static std::optional<int64_t> countSavedBytes(KernelOp op,
                                              const Kernel &kernel) {
  auto earlier = op->getAttrOfType<IntegerAttr>(kSavedBytesAttr);
  int64_t saved = earlier ? earlier.getInt() : 0;
  if (saved < 0)
    return std::nullopt;
  for (Value result : op.getResults()) {
    if (isConstant(result) ||
        llvm::any_of(kernel.outputs,
                     [&](const Access &out) { return out.buffer == result; }))
      continue;
    auto type = cast<ShapedType>(result.getType());
    if (!type.hasStaticShape())
      return std::nullopt;
    saved += type.getNumElements() * getStorageBytes(type.getElementType());
  }
  return saved;
}

void Join::apply(PatternRewriter &rewriter, StringRef rule) const {
  rewriter.setInsertionPoint(second);
  Location loc = fuse::withRule(
      rewriter.getFusedLoc({first->getLoc(), second->getLoc()}), rule);
  Kernel complete = kernel;
  for (Access &extra : complete.extras)
    if (!extra.buffer)
      extra.buffer = fgraph::ConstantOp::create(
          rewriter, rewriter.getUnknownLoc(), getPairMask(loc.getContext()));
  KernelOp joined =
      complete.create(rewriter, loc, anchorTypes, prologue, epilogue);
  if (second->hasAttr(kConstantAttr))
    joined->setAttr(kConstantAttr, rewriter.getUnitAttr());

  bool replacesFirst = false;
  for (const Access &output : kernel.outputs)
    replacesFirst |= output.buffer.getDefiningOp() == first;
  SetVector<Operation *> dependents;
  if (replacesFirst)
    dependents = findDependents(first, second);
  for (auto [output, result] : llvm::zip(kernel.outputs, joined.getResults()))
    replaceWithView(rewriter, output.buffer, result);
  for (Operation *dependent : dependents)
    rewriter.moveOpBefore(dependent, second);

  // A producer that other kernels still read counts for the last of them.
  bool erasesFirst = isOnlyReadBy(first, second);
  std::optional<int64_t> a = erasesFirst ? countSavedBytes(first, kernel) : 0;
  std::optional<int64_t> b = countSavedBytes(second, kernel);
  joined->setAttr(kSavedBytesAttr,
                  rewriter.getI64IntegerAttr(a && b ? *a + *b : -1));
  eraseWithViews(rewriter, second);
  if (erasesFirst)
    eraseWithViews(rewriter, first);
}
