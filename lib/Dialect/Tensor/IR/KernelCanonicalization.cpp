// Brings a kernel to its canonical form: the fewest loops, each operand read
// once, no splat in memory, and no result that nothing uses.

#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

#include <variant>

using namespace mlir;
using namespace mlir::ftensor;

namespace {
/// Where a region's old arguments come from once its operands are pruned.
class Rebinding {
public:
  Rebinding(SmallVectorImpl<Access> &operands, Region &body) {
    if (body.empty())
      return;
    numLeading = body.getNumArguments() - operands.size();
    SmallVector<Access, 2> kept;
    for (auto [operand, argument] :
         llvm::zip(operands, body.getArguments().drop_front(numLeading))) {
      SplatElementsAttr splat;
      if (argument.use_empty()) {
        bindings.emplace_back(TypedAttr());
      } else if (matchPattern(operand.buffer, m_Constant(&splat)) &&
                 splat.getElementType() == operand.elementType) {
        bindings.emplace_back(splat.getSplatValue<TypedAttr>());
      } else {
        size_t position = llvm::find(kept, operand) - kept.begin();
        if (position == kept.size())
          kept.push_back(operand);
        bindings.emplace_back(position);
      }
    }
    operands.assign(kept);
  }

  SmallVector<Value> rebuild(OpBuilder &builder, Region &body,
                             ValueRange arguments) const {
    SmallVector<Value> old(arguments.take_front(numLeading));
    for (const auto &binding : bindings) {
      if (const size_t *position = std::get_if<size_t>(&binding))
        old.push_back(arguments[numLeading + *position]);
      else if (auto value = std::get<TypedAttr>(binding))
        old.push_back(fgraph::ConstantOp::create(
            builder, builder.getUnknownLoc(), value.getType(), value));
      else
        old.emplace_back();
    }
    return inlineBody(builder, body, old);
  }

private:
  size_t numLeading = 0;
  /// A position among the kept operands, a constant, or null if unused.
  SmallVector<std::variant<size_t, TypedAttr>> bindings;
};
} // namespace

static bool hasSameAddressing(const Kernel &a, const Kernel &b) {
  return a.loops == b.loops && a.sources == b.sources && a.table == b.table &&
         a.extras == b.extras && a.outputs == b.outputs;
}

/// Whether anything but unused views reads `value`.
static bool isRead(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation *user) {
    return !isa<ViewOp>(user) || isRead(user->getResult(0));
  });
}

LogicalResult KernelOp::canonicalize(KernelOp op, PatternRewriter &rewriter) {
  // A strategy or spans speak of the loops and operands as they are.
  if (getStrategy(op) || isRagged(op))
    return failure();
  const Kernel original(op);
  Kernel kernel = original;
  llvm::erase_if(kernel.outputs,
                 [](const Access &output) { return !isRead(output.buffer); });
  if (kernel.outputs.empty())
    return failure();
  Rebinding sources(kernel.sources, op.getPrologue());
  Rebinding extras(kernel.extras, op.getEpilogue());
  kernel.simplifyLoops();

  if (op.isCopy() && kernel.extras.size() == 1 &&
      kernel.extras.front().dims == kernel.outputs.front().dims) {
    replaceWithView(rewriter, op.getResult(0), kernel.extras.front().buffer);
    rewriter.eraseOp(op);
    return success();
  }
  if (hasSameAddressing(kernel, original))
    return failure();

  KernelOp rebuilt = kernel.create(
      rewriter, op.getLoc(), ValueRange(op.getAnchorValues()).getTypes(),
      [&](OpBuilder &builder, ValueRange arguments) {
        return sources.rebuild(builder, op.getPrologue(), arguments);
      },
      [&](OpBuilder &builder, ValueRange arguments) {
        SmallVector<Value> all =
            extras.rebuild(builder, op.getEpilogue(), arguments);
        return llvm::map_to_vector(kernel.outputs, [&](const Access &output) {
          return all[cast<OpResult>(output.buffer).getResultNumber()];
        });
      });
  rebuilt->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  for (auto [output, result] : llvm::zip(kernel.outputs, rebuilt.getResults()))
    replaceWithView(rewriter, output.buffer, result);
  eraseWithViews(rewriter, op);
  return success();
}
