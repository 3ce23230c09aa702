// Each value of the anchor gets a kernel of its own, with the longest chain of
// the epilogue that the backend accepts. The search builds each candidate and
// asks the backend, so a backend need only judge whole kernels.

#include "Split.h"
#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "Fuse/Dialect/Tensor/IR/Pairs.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Values = SmallVector<Value>;

/// What `wanted` is computed from: arguments of its region, and any of `cuts`.
static Values getLeaves(ValueRange wanted, ValueRange cuts = {}) {
  SetVector<Value> seen(wanted.begin(), wanted.end());
  Values leaves;
  for (size_t next = 0; next < seen.size(); ++next) {
    Value value = seen[next];
    if (isa<BlockArgument>(value) || llvm::is_contained(cuts, value))
      leaves.push_back(value);
    else
      seen.insert_range(value.getDefiningOp()->getOperands());
  }
  return leaves;
}

static Value cloneScalar(OpBuilder &builder, Value value, IRMapping &mapping) {
  if (!mapping.contains(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      cloneScalar(builder, operand, mapping);
    builder.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookup(value);
}

/// Computes `wanted` again, with `arguments` in place of its `leaves`.
static Values cloneScalars(OpBuilder &builder, ValueRange wanted,
                           ValueRange leaves, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(leaves, arguments);
  return llvm::map_to_vector(wanted, [&](Value value) {
    return cloneScalar(builder, value, mapping);
  });
}

static void eraseBetween(Operation *first, Operation *last) {
  while (last->getPrevNode() != first)
    last->getPrevNode()->erase();
}

/// The windows that a convolution reads, if any.
static WindowsOp getWindows(const Access &access) {
  return access.buffer.getDefiningOp<WindowsOp>();
}

/// Windows are never in memory, so no copy can apply a prologue to them.
static bool canSplit(KernelOp op) {
  if (!AnchorInterface::get(op.getAnchor()).hasFactors())
    return isNormalization(op.getAnchor());
  if (!isWindowed(op.getAnchor()))
    return true;
  Block &prologue = op.getPrologue().front();
  return !getWindows(Kernel(op).sources[0]) ||
         (prologue.getArgument(0).hasOneUse() &&
          prologue.back().getOperand(0) == prologue.getArgument(0));
}

namespace {
/// How one value of the anchor is offered.
struct Part {
  BlockArgument start;
  /// Where its chain of the epilogue ends.
  Value end;
  /// A bit for each operand of the anchor that is copied to a plain layout.
  unsigned copies = 0;
  /// The original's result that it writes, if it needs no rest.
  std::optional<unsigned> result = std::nullopt;
};
} // namespace

class Split::Splitter {
public:
  Splitter(KernelOp op, const Backend &backend)
      : op(op), backend(backend), kernel(op),
        anchor(AnchorInterface::get(kernel.anchor)), builder(op),
        yielded(op.getEpilogue().front().back().getOperands()) {}

  llvm::Error run(Split &split) {
    // A part's anchor gives one value, and that is not the logarithm.
    if (!anchor.hasFactors() && op.getAnchorValues().size() > 1)
      return llvm::createStringError("a log-softmax stays in generated code");
    SmallVector<Part> parts;
    for (BlockArgument start : op.getAnchorValues()) {
      Part &part = parts.emplace_back(Part{start, start});
      if (llvm::Error error = chooseCopies(part))
        return error;
      extend(part);
    }

    split.results.resize(op.getNumResults());
    Values ends;
    for (const Part &part : parts) {
      split.offloaded.push_back(build(part));
      ends.push_back(part.end);
      if (part.result)
        split.results[*part.result] = split.offloaded.back().getResult(0);
    }
    for (KernelOp copy : copyKernels) {
      explain(copy, "it prepares an operand for ", whyCopied);
      split.generated.push_back(copy);
    }
    if (llvm::is_contained(split.results, Value()))
      split.generated.push_back(buildRest(ends, split.results));
    return llvm::Error::success();
  }

private:
  /// The prologue's values that `part` takes: two factors, or one row.
  Values getOperands(const Part &part) {
    return anchor.getOperands(op, part.start.getArgNumber());
  }

  /// Row-major over the loops that `keeps`, in the order that libraries expect.
  Access getPlainLayout(const Part &part, Value value,
                        function_ref<bool(unsigned)> keeps) {
    auto loops =
        llvm::filter_to_vector(llvm::seq<unsigned>(kernel.loops.size()), keeps);
    anchor.sortForLibrary(kernel, getOperands(part), value, loops);
    Access access{nullptr, value.getType(), {}};
    for (unsigned loop : loops)
      access.dims.push_back({kernel.loops[loop].extent, loop});
    return access;
  }

  /// Where in memory a value of the prologue or the epilogue is.
  const Access &getAccess(Value value) {
    if (auto found = stored.find(value); found != stored.end())
      return found->second;
    auto argument = cast<BlockArgument>(value);
    if (argument.getParentRegion() == &op.getPrologue())
      return kernel.sources[argument.getArgNumber()];
    return kernel.extras[argument.getArgNumber() - op.getAnchorValues().size()];
  }

  /// An elementwise kernel that writes `wanted` to `outputs`.
  KernelOp buildMap(ValueRange wanted, ValueRange leaves,
                    ArrayRef<Access> outputs) {
    Kernel map;
    for (auto [position, loop] : llvm::enumerate(kernel.loops))
      map.loops.push_back({outputs[0].find(position) ? loop.extent : 1});
    for (Value leaf : leaves)
      map.extras.push_back(getAccess(leaf));
    map.outputs.assign(outputs);
    map.simplifyLoops();
    return map.create(builder, op.getLoc(), {}, nullptr,
                      [&](OpBuilder &nested, ValueRange arguments) {
                        return cloneScalars(nested, wanted, leaves, arguments);
                      });
  }

  /// The same windows, of an input that has its channels last.
  Access moveChannelsLast(Access access) {
    WindowsOp windows = getWindows(access);
    if (!windows.getChannelsFirst())
      return access;
    Extents shape = *getKnownExtents(windows.getInput());
    Extent pixels = Extent::product(ArrayRef(shape).drop_front(2));
    Dim batch{shape[0], 0}, pixel{pixels, 1}, channel{shape[1], 2};
    Kernel map;
    map.loops = {{batch.extent}, {pixel.extent}, {channel.extent}};
    map.extras = {{stripViews(windows.getInput()),
                   access.elementType,
                   {batch, channel, pixel}}};
    map.outputs = {{nullptr, access.elementType, {batch, pixel, channel}}};
    map.simplifyLoops();
    copyKernels.push_back(map.create(
        builder, op.getLoc(), {}, nullptr,
        [](OpBuilder &, ValueRange arguments) { return Values(arguments); }));

    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    Location loc = builder.getUnknownLoc();
    Value input = ViewOp::create(builder, loc, copyKernels.back().getResult(0),
                                 Extent::materialize(builder, loc, shape));
    auto moved = cast<WindowsOp>(builder.clone(*windows));
    moved.getInputMutable().assign(input);
    moved.setChannelsFirst(false);
    access.buffer = moved;
    return access;
  }

  Access readOrCopy(const Part &part, Value operand, bool copies) {
    // A copy widens floats, which any library takes, but keeps bytes.
    if (!copies || isa<IntegerType>(operand.getType()))
      if (Value narrow = stripWidening(operand); isa<BlockArgument>(narrow))
        operand = narrow;
    if (!copies && isa<BlockArgument>(operand))
      return getAccess(operand);
    if (isa<BlockArgument>(operand) && getWindows(getAccess(operand)))
      return moveChannelsLast(getAccess(operand));
    if (auto found = copied.find(operand); found != copied.end())
      return found->second;
    Access access = getPlainLayout(part, operand, [&](unsigned loop) {
      return isNormalization(kernel.anchor) || kernel.loops[loop].reduced ||
             kernel.dependsOn(operand, loop);
    });
    Values leaves = getLeaves(operand);
    KernelOp copy = buildMap(operand, leaves, access);
    if (copy.getSizes().empty() &&
        llvm::all_of(copy.getExtras(), isConstantOperand))
      copy->setAttr(kConstantAttr, builder.getUnitAttr());
    copyKernels.push_back(copy);
    access.buffer = copy.getResult(0);
    return copied[operand] = access;
  }

  KernelOp build(const Part &part) {
    Kernel piece;
    piece.anchor = kernel.anchor;
    piece.epsilon = kernel.epsilon;
    piece.loops = kernel.loops;
    for (auto [position, operand] : llvm::enumerate(getOperands(part)))
      piece.sources.push_back(
          readOrCopy(part, operand, part.copies >> position & 1));
    Values leaves = getLeaves(part.end);
    llvm::erase(leaves, part.start);
    for (Value leaf : leaves)
      piece.extras.push_back(getAccess(leaf));
    leaves.insert(leaves.begin(), part.start);
    // One sum serves both columns of a pair.
    for (unsigned loop : getPairLoop(kernel))
      if (!part.result && llvm::none_of(piece.extras, [&](const Access &extra) {
            return extra.find(loop);
          }))
        piece.loops[loop].extent = 1;
    Access output =
        part.result
            ? kernel.outputs[*part.result]
            : getPlainLayout(part, part.end, [&](unsigned loop) {
                return piece.isKept(loop) &&
                       piece.loops[loop].extent == kernel.loops[loop].extent;
              });
    piece.outputs = {output};
    piece.simplifyLoops();

    KernelOp built = piece.create(
        builder, op.getLoc(), part.start.getType(),
        [&](OpBuilder &nested, ValueRange arguments) {
          // What is read in place may still have to be widened.
          Type type = part.start.getType();
          return llvm::map_to_vector<6>(arguments, [&](Value argument) {
            return nested.createOrFold<fgraph::CastOp>(nested.getUnknownLoc(),
                                                       argument, type);
          });
        },
        [&](OpBuilder &nested, ValueRange arguments) {
          return cloneScalars(nested, part.end, leaves, arguments);
        });
    output.buffer = built.getResult(0);
    stored[part.end] = output;
    return built;
  }

  /// Builds `part`, asks the backend, and leaves no trace.
  bool isAccepted(const Part &part, std::string &refusal) {
    Operation *before = op->getPrevNode();
    llvm::Error error = backend.check(build(part));
    eraseBetween(before, op);
    stored.clear();
    copied.clear();
    copyKernels.clear();
    if (!error)
      return true;
    refusal = llvm::toString(std::move(error));
    return false;
  }

  /// The fewest copies with which the backend takes the bare anchor.
  llvm::Error chooseCopies(Part &part) {
    std::string refusal;
    for (; part.copies < 1U << getOperands(part).size(); ++part.copies) {
      if (!isAccepted(part, refusal))
        continue;
      if (part.copies)
        whyCopied = refusal;
      return llvm::Error::success();
    }
    return llvm::createStringError(refusal);
  }

  /// The values through which the epilogue sees `start`, and nothing else of
  /// the anchor. Each is used by the next alone.
  Values getChain(Value start) {
    Values chain{start};
    auto isOtherAnchorValue = [&](Value leaf) {
      return leaf != start && llvm::is_contained(op.getAnchorValues(), leaf);
    };
    while (!chain.back().use_empty() &&
           llvm::all_equal(chain.back().getUsers())) {
      Operation *user = *chain.back().user_begin();
      if (isa<YieldOp>(user) ||
          llvm::any_of(getLeaves(user->getOperands()), isOtherAnchorValue))
        break;
      chain.push_back(user->getResult(0));
    }
    return chain;
  }

  /// Gives `part` as much of the epilogue as the backend accepts.
  void extend(Part &part) {
    Values chain = getChain(part.start);
    for (Value end : llvm::reverse(chain)) {
      part.end = end;
      if (auto found = llvm::find(yielded, end); found != yielded.end()) {
        part.result = found - yielded.begin();
        if (isAccepted(part, whyRest))
          return;
      }
      part.result.reset();
      if (isAccepted(part, whyRest))
        return;
    }
  }

  /// Computes the results that are still null from the `ends` of the parts.
  KernelOp buildRest(ValueRange ends, MutableArrayRef<Value> results) {
    Values wanted;
    SmallVector<Access, 2> outputs;
    for (auto [result, value, output] :
         llvm::zip(results, yielded, kernel.outputs)) {
      if (!result) {
        wanted.push_back(value);
        outputs.push_back(output);
      }
    }
    KernelOp rest = buildMap(wanted, getLeaves(wanted, ends), outputs);
    unsigned next = 0;
    for (Value &result : results)
      result = result ? result : rest.getResult(next++);
    explain(rest, "it finishes the epilogue for ", whyRest);
    return rest;
  }

  void explain(KernelOp generated, StringRef job, StringRef refusal) {
    generated->setAttr(kReasonAttr,
                       builder.getStringAttr(job + backend.getName() +
                                             (refusal.empty() ? "" : ": ") +
                                             refusal));
  }

  KernelOp op;
  const Backend &backend;
  Kernel kernel;
  const AnchorInterface &anchor;
  OpBuilder builder;
  ValueRange yielded;
  /// The ends of the parts, and the anchor's operands that were copied.
  DenseMap<Value, Access> stored, copied;
  SmallVector<KernelOp> copyKernels;
  std::string whyCopied, whyRest;
};

llvm::Expected<Split> Split::create(KernelOp original, const Backend &backend) {
  // A backend addresses a dimension by its loop and a constant offset.
  if (Kernel(original).hasStridedInput())
    return llvm::createStringError(
        "it reads a slice with a step or a run-time offset");
  Split split(original);
  llvm::Error refusal = backend.check(original);
  if (!refusal) {
    split.offloaded.push_back(original);
    return split;
  }
  if (!canSplit(original))
    return refusal;
  llvm::consumeError(std::move(refusal));
  if (llvm::Error error = Splitter(original, backend).run(split))
    return error;
  return split;
}

void Split::commit() {
  if (results.empty())
    return;
  IRRewriter rewriter(original);
  for (auto [old, result] : llvm::zip_equal(original.getResults(), results))
    replaceWithView(rewriter, old, result);
  rewriter.eraseOp(original);
}

void Split::discard() { eraseBetween(before, original); }
