// Indexes the results of public functions as NumPy would.

#include "Fuse/Analysis/Sizes/SizeAnalysis.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/Limits.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_SLICEOUTPUTS
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Size;

namespace {
/// What stands between two commas of an index.
struct Subscript {
  enum Kind : uint8_t { Range, Position, NewAxis, Ellipsis };

  bool takesAxis() const { return kind == Range || kind == Position; }

  Kind kind = Range;
  /// A position has only `start`.
  std::optional<int64_t> start = std::nullopt, stop = std::nullopt;
  int64_t step = 1;
};

/// The wanted part of one output, such as `logits[:,-1:]`.
struct Request {
  InFlightDiagnostic refuse(MLIRContext *context) const {
    return emitError(UnknownLoc::get(context), "cannot take '")
           << text << "': ";
  }

  StringRef text, output;
  SmallVector<Subscript> subscripts = {};
};
} // namespace

/// Leaves `number` as it is for an empty text.
static LogicalResult parseNumber(StringRef text,
                                 std::optional<int64_t> &number) {
  text = text.trim();
  if (text.empty())
    return success();
  bool isNegative = text.consume_front("-");
  APInt magnitude;
  if (text.getAsInteger(10, magnitude))
    return failure();
  // No axis is long enough to tell larger numbers apart.
  number =
      static_cast<int64_t>(magnitude.getLimitedValue(2 * fuse::kMaxElements));
  if (isNegative)
    number = -*number;
  return success();
}

static FailureOr<Subscript> parseSubscript(StringRef text) {
  if (text == "..." || text == "None")
    return Subscript{text == "None" ? Subscript::NewAxis : Subscript::Ellipsis};
  SmallVector<StringRef, 3> parts;
  text.split(parts, ':');
  Subscript subscript{parts.size() == 1 ? Subscript::Position
                                        : Subscript::Range};
  if (text.empty() || parts.size() > 3)
    return failure();
  parts.resize(3);
  std::optional<int64_t> step;
  if (failed(parseNumber(parts[0], subscript.start)) ||
      failed(parseNumber(parts[1], subscript.stop)) ||
      failed(parseNumber(parts[2], step)))
    return failure();
  subscript.step = step.value_or(1);
  return subscript;
}

static FailureOr<Request> parseRequest(StringRef text, MLIRContext *context) {
  // A name may have brackets of its own.
  auto [output, index] = text.rsplit('[');
  Request request{text, output};
  if (!index.consume_back("]"))
    return request.refuse(context)
           << "a slice is an output's name and an index, such as logits[:,-1:]";
  if (index.trim().empty())
    return request;
  for (StringRef part : llvm::split(index, ',')) {
    FailureOr<Subscript> subscript = parseSubscript(part.trim());
    if (failed(subscript))
      return request.refuse(context)
             << "'" << part.trim()
             << "' is not an integer, start:stop:step, '...' or None";
    if (subscript->step == 0)
      return request.refuse(context) << "a step cannot be 0";
    request.subscripts.push_back(*subscript);
  }
  return request;
}

/// One subscript for each of `rank` axes, with the new axes between them.
static FailureOr<SmallVector<Subscript>>
expandEllipsis(const Request &request, int64_t rank, MLIRContext *context) {
  auto isEllipsis = [](const Subscript &subscript) {
    return subscript.kind == Subscript::Ellipsis;
  };
  SmallVector<Subscript> subscripts = request.subscripts;
  int64_t given =
      llvm::count_if(subscripts, std::mem_fn(&Subscript::takesAxis));
  if (llvm::count_if(subscripts, isEllipsis) > 1)
    return request.refuse(context) << "'...' can stand only once";
  if (given > rank)
    return request.refuse(context)
           << "it indexes " << given << " axes, but the output has " << rank;
  Subscript *rest = llvm::find_if(subscripts, isEllipsis);
  if (rest != subscripts.end())
    rest = subscripts.erase(rest);
  subscripts.insert(rest, rank - given, Subscript());
  return subscripts;
}

/// The first index and the number of indices of a range along `length`.
static std::pair<Size, Size> resolveRange(const Subscript &range,
                                          const Size &length,
                                          fuse::SizeTable &table) {
  bool isForward = range.step > 0;
  Size lowest = isForward ? 0 : -1, highest = length + lowest;
  auto clamp = [&](std::optional<int64_t> bound, const Size &otherwise) {
    if (!bound)
      return otherwise;
    return *bound >= 0 ? table.min(*bound, highest)
                       : length - table.min(-*bound, length - lowest);
  };
  Size first = clamp(range.start, isForward ? lowest : highest);
  Size end = clamp(range.stop, isForward ? highest : lowest);
  return {isForward ? first : table.max(first, 0),
          table.countSteps(end - first, range.step)};
}

static LogicalResult sliceResult(func::FuncOp function, unsigned position,
                                 const Request &request) {
  MLIRContext *context = function.getContext();
  auto exit = dyn_cast<func::ReturnOp>(function.front().getTerminator());
  auto type = dyn_cast<RankedTensorType>(function.getResultTypes()[position]);
  if (!type)
    return request.refuse(context) << "the output is no ranked tensor";
  if (!exit || !function.getBody().hasOneBlock() ||
      !function.symbolKnownUseEmpty(function->getParentOp()))
    return request.refuse(context)
           << "@" << function.getName()
           << " has several blocks or a caller, so its results cannot change";
  FailureOr<SmallVector<Subscript>> subscripts =
      expandEllipsis(request, type.getRank(), context);
  if (failed(subscripts) || failed(fuse::checkLimits(function)))
    return failure();

  Location loc = NameLoc::get(StringAttr::get(context, request.text));
  OpBuilder builder(exit);
  Value whole = exit.getOperand(position);
  fuse::SizeAnalysis analysis(builder, loc);
  analysis.addSource(whole, request.output);
  fuse::SizeEmitter &emitter = analysis.getEmitter();
  auto oldNames =
      function.getResultAttrOfType<ArrayAttr>(position, fuse::kDimsAttr);
  Attribute unnamed = builder.getStringAttr("");

  SmallVector<OpFoldResult> offsets, sizes, shape;
  SmallVector<int64_t> steps;
  SmallVector<Attribute> names;
  for (const Subscript &subscript : *subscripts) {
    if (subscript.kind == Subscript::NewAxis) {
      shape.push_back(builder.getIndexAttr(1));
      names.push_back(unnamed);
      continue;
    }
    auto axis = static_cast<int64_t>(offsets.size());
    Size length = analysis.getSize(whole, axis);
    steps.push_back(subscript.step);
    if (subscript.kind == Subscript::Range) {
      auto [first, count] =
          resolveRange(subscript, length, analysis.getTable());
      offsets.push_back(emitter.emitMixed(first));
      sizes.push_back(emitter.emitMixed(count));
      shape.push_back(sizes.back());
      names.push_back(oldNames && count == length ? oldNames[axis] : unnamed);
      continue;
    }
    int64_t index = *subscript.start;
    fuse::Comparison fits = fuse::atMost(std::max(index + 1, -index), length);
    std::string problem =
        ("an index is out of range for axis " + Twine(axis)).str();
    if (analysis.getTable().isCertain(!fits))
      return request.refuse(context) << problem << " of " << type;
    if (!analysis.getTable().isCertain(fits))
      cf::AssertOp::create(
          builder, loc, emitter.emit(fuse::Condition(fits)),
          ("cannot take '" + request.text + "': " + problem).str());
    offsets.push_back(emitter.emitMixed(index < 0 ? length + index : index));
    sizes.push_back(builder.getIndexAttr(1));
  }

  auto [staticOffsets, dynamicOffsets] = decomposeMixedValues(offsets);
  auto [staticSizes, dynamicSizes] = decomposeMixedValues(sizes);
  FailureOr<SliceOp> slice =
      createChecked<SliceOp>(builder, loc, whole, dynamicOffsets, dynamicSizes,
                             staticOffsets, staticSizes, steps);
  if (failed(slice))
    return failure();
  Value part = slice->getResult();
  if (shape != sizes)
    part = ReshapeOp::create(builder, loc, part, shape);
  exit.setOperand(position, part);
  function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                           exit.getOperandTypes()));
  if (oldNames)
    function.setResultAttr(position, fuse::kDimsAttr,
                           builder.getArrayAttr(names));
  return success();
}

static LogicalResult apply(const Request &request, ModuleOp module) {
  SmallVector<std::string> names;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic() || function.isExternal())
      continue;
    for (unsigned position : llvm::seq(function.getNumResults())) {
      auto name =
          function.getResultAttrOfType<StringAttr>(position, fuse::kNameAttr);
      names.push_back(name ? name.str() : "result" + std::to_string(position));
      if (names.back() == request.output &&
          failed(sliceResult(function, position, request)))
        return failure();
    }
  }
  if (!llvm::is_contained(names, request.output))
    return request.refuse(module.getContext())
           << "the outputs are " << llvm::join(names, ", ");
  return success();
}

namespace {
struct SliceOutputs : fgraph::impl::SliceOutputsBase<SliceOutputs> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(applyAll()))
      signalPassFailure();
  }

private:
  LogicalResult applyAll() {
    ModuleOp module = getOperation();
    llvm::StringSet<> sliced;
    for (StringRef rest = slices; !rest.empty();) {
      size_t comma = rest.find("],");
      StringRef text =
          comma == StringRef::npos ? rest : rest.substr(0, comma + 1);
      rest = rest.substr(text.size() + 1);
      FailureOr<Request> request = parseRequest(text.trim(), &getContext());
      if (failed(request))
        return failure();
      if (auto stage = module->getAttrOfType<StringAttr>(fuse::kStageAttr))
        return request->refuse(&getContext())
               << "the module has been through the stage " << stage
               << ". Give the slice with the graph, and leave it out to resume";
      if (!sliced.insert(request->output).second)
        return request->refuse(&getContext()) << "the output has two slices";
      if (failed(apply(*request, module)))
        return failure();
    }
    return success();
  }
};
} // namespace
