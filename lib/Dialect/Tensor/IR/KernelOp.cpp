// The syntax and the verifier of ftensor.kernel.

#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "Fuse/Dialect/Tensor/IR/Attention.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::ftensor;

SmallVector<OpFoldResult> KernelOp::getMixedSizes() {
  return getMixedValues(getStaticSizes(),
                        getSizes().drop_back(getOffsets().size()),
                        getContext());
}

bool ftensor::takesSeveralCalls(KernelOp op) {
  return op.getAnchor() == Anchor::Concat &&
         op.getOver().size() > 1 + kPartsPerCall;
}

bool KernelOp::isCopy() {
  return getAnchor() == Anchor::Map && getExtras().size() == 1 &&
         getNumResults() == 1 && llvm::hasSingleElement(getEpilogue().front());
}

LogicalResult KernelOp::reifyResultShapes(OpBuilder &builder,
                                          ReifiedRankedShapedTypeDims &shapes) {
  for (Value output : getOutputs())
    shapes.push_back(tensor::getMixedSizes(builder, getLoc(), output));
  return success();
}

namespace {
/// Parses the operands of a kernel in order, and collects their maps.
class OperandParser {
public:
  OperandParser(OpAsmParser &parser, OperationState &state, unsigned numLoops)
      : parser(parser), state(state), numLoops(numLoops) {
    constexpr unsigned kMaxLookups = 16;
    unsigned numSymbols =
        std::max<unsigned>(kMaxLookups, state.operands.size());
    for (unsigned i = 0; i < numLoops; ++i)
      addName("d" + Twine(i), getAffineDimExpr(i, parser.getContext()));
    for (unsigned i = 0; i < numSymbols; ++i)
      addName("s" + Twine(i), getAffineSymbolExpr(i, parser.getContext()));
  }

  /// `%x[d0, d1] : tensor<...>`
  ParseResult parseAccess() {
    OpAsmParser::UnresolvedOperand operand;
    SmallVector<AffineExpr> indices;
    RankedTensorType type;
    if (parser.parseOperand(operand) ||
        parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                       [&] {
                                         return parser.parseAffineExpr(
                                             names, indices.emplace_back());
                                       }) ||
        parser.parseColonType(type) ||
        parser.resolveOperand(operand, type, state.operands))
      return failure();
    unsigned numLookups = 0;
    for (AffineExpr index : indices)
      index.walk([&](AffineExpr term) {
        if (auto symbol = dyn_cast<AffineSymbolExpr>(term))
          numLookups = std::max(numLookups, symbol.getPosition() + 1);
      });
    maps.push_back(
        AffineMap::get(numLoops, numLookups, indices, parser.getContext()));
    return success();
  }

  ParseResult parseAccessList() {
    return parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren,
                                          [&] { return parseAccess(); });
  }

  /// `(%sum: f32, %c = %bias[d1] : tensor<...>) { ... }`
  ParseResult parseBody(Region &body) {
    SmallVector<OpAsmParser::Argument> arguments;
    auto parseArgument = [&]() -> ParseResult {
      OpAsmParser::Argument &argument = arguments.emplace_back();
      if (parser.parseArgument(argument))
        return failure();
      if (failed(parser.parseOptionalEqual()))
        return parser.parseColonType(argument.type);
      if (parseAccess())
        return failure();
      argument.type = getElementTypeOrSelf(state.operands.back());
      return success();
    };
    return failure(parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren,
                                                  parseArgument) ||
                   parser.parseRegion(body, arguments));
  }

  /// How many operands were parsed since the last call.
  int32_t endSegment() {
    size_t start = std::exchange(segmentStart, state.operands.size());
    return static_cast<int32_t>(segmentStart - start);
  }

  ArrayRef<AffineMap> getMaps() const { return maps; }

private:
  void addName(const Twine &name, AffineExpr expr) {
    names.emplace_back(StringAttr::get(parser.getContext(), name), expr);
  }

  OpAsmParser &parser;
  OperationState &state;
  unsigned numLoops;
  size_t segmentStart = 0;
  SmallVector<std::pair<StringRef, AffineExpr>> names;
  SmallVector<AffineMap> maps;
};
} // namespace

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &state) {
  Builder &builder = parser.getBuilder();
  auto &properties = state.getOrAddProperties<Properties>();

  StringRef keyword;
  if (parser.parseKeyword(&keyword))
    return failure();
  std::optional<Anchor> anchor = symbolizeAnchor(keyword);
  if (!anchor)
    return parser.emitError(parser.getNameLoc(), "has no anchor ") << keyword;
  properties.anchor = AnchorAttr::get(builder.getContext(), *anchor);

  SmallVector<OpAsmParser::UnresolvedOperand> sizes;
  SmallVector<int64_t> over;
  if (parser.parseKeyword("loops") ||
      parseDynamicIndexList(parser, sizes, properties.staticSizes) ||
      (succeeded(parser.parseOptionalKeyword("offsets")) &&
       parser.parseCommaSeparatedList(
           AsmParser::Delimiter::Square,
           [&] { return parser.parseOperand(sizes.emplace_back()); })) ||
      parser.resolveOperands(sizes, builder.getIndexType(), state.operands))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("over")) &&
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseInteger(over.emplace_back());
      }))
    return failure();
  properties.over = builder.getDenseI64ArrayAttr(over);
  if (succeeded(parser.parseOptionalKeyword("epsilon")) &&
      parser.parseAttribute(properties.epsilon, builder.getF64Type()))
    return failure();

  OperandParser operands(parser, state, properties.staticSizes.size());
  auto &segments = properties.operandSegmentSizes;
  Region *prologue = state.addRegion(), *epilogue = state.addRegion();
  segments[0] = operands.endSegment();
  if (succeeded(parser.parseOptionalKeyword("prologue")) &&
      operands.parseBody(*prologue))
    return failure();
  segments[1] = operands.endSegment();
  if (succeeded(parser.parseOptionalKeyword("table")) &&
      operands.parseAccessList())
    return failure();
  segments[2] = operands.endSegment();
  if (parser.parseKeyword("epilogue") || operands.parseBody(*epilogue))
    return failure();
  segments[3] = operands.endSegment();
  if (parser.parseKeyword("outs") || operands.parseAccessList())
    return failure();
  segments[4] = operands.endSegment();

  state.addTypes(ValueRange(state.operands).take_back(segments[4]).getTypes());
  properties.maps = builder.getAffineMapArrayAttr(operands.getMaps());
  return parser.parseOptionalAttrDict(state.attributes);
}

void KernelOp::print(OpAsmPrinter &printer) {
  printer << ' ' << stringifyAnchor(getAnchor()) << " loops ";
  printDynamicIndexList(printer, *this, getSizes(), getStaticSizes());
  if (!getOffsets().empty())
    printer << " offsets [" << getOffsets() << ']';
  if (!getOver().empty())
    printer << " over [" << getOver() << ']';
  if (FloatAttr epsilon = getEpsilonAttr()) {
    printer << " epsilon ";
    printer.printAttributeWithoutType(epsilon);
  }

  auto map = getMaps().getAsValueRange<AffineMapAttr>().begin();
  auto printAccess = [&](Value tensor) {
    printer << tensor << '[';
    llvm::interleaveComma((*map++).getResults(), printer.getStream());
    printer << "] : " << tensor.getType();
  };
  auto printList = [&](StringRef name, ValueRange tensors) {
    printer.printNewline();
    printer << name << '(';
    llvm::interleaveComma(tensors, printer, printAccess);
    printer << ')';
  };
  auto printBody = [&](StringRef name, Region &body, ValueRange tensors) {
    printer.printNewline();
    printer << name << '(';
    unsigned firstBound = body.getNumArguments() - tensors.size();
    llvm::interleaveComma(body.getArguments(), printer, [&](BlockArgument arg) {
      if (arg.getArgNumber() < firstBound) {
        printer << arg << ": " << arg.getType();
        return;
      }
      printer << arg << " = ";
      printAccess(tensors[arg.getArgNumber() - firstBound]);
    });
    printer << ") ";
    printer.printRegion(body, /*printEntryBlockArgs=*/false);
  };

  printer.increaseIndent();
  if (!getPrologue().empty())
    printBody("prologue", getPrologue(), getSources());
  if (Value table = getTable())
    printList("table", table);
  printBody("epilogue", getEpilogue(), getExtras());
  printList("outs", getOutputs());
  printer.decreaseIndent();
  printer.printOptionalAttrDict(
      (*this)->getDiscardableAttrDictionary().getValue());
}

/// Whether `span` iterations stay within `size`, as far as both are known.
static bool staysInside(const Dim &dim, int64_t span, int64_t size) {
  if (dim.lookup)
    return true;
  if (dim.offset < 0)
    return false;
  if (ShapedType::isDynamic(span))
    return true;
  if (ShapedType::isDynamic(size))
    size = INT64_MAX;
  if (span == 0)
    return dim.offset <= size;
  std::optional<int64_t> last =
      llvm::checkedMulAdd(dim.step, span - 1, dim.offset);
  return dim.offset < size && last && *last >= 0 && *last < size;
}

/// Checks constraint 2, and returns the loops that the operand names.
static FailureOr<llvm::SmallBitVector>
verifyAccess(KernelOp op, unsigned position, AffineMap map, bool isTable) {
  ArrayRef<int64_t> loops = op.getStaticSizes();
  auto type = cast<ShapedType>(op.getTensors()[position].getType());
  auto error = [&] {
    return op.emitOpError("(2) tensor operand #") << position << ' ';
  };
  if (map.getNumDims() != loops.size() || map.getNumResults() != type.getRank())
    return error() << "needs one index for each dimension";

  llvm::SmallBitVector used(loops.size());
  for (auto [index, size] : llvm::zip(map.getResults(), type.getShape())) {
    if (ShapedType::isDynamic(size) && !isa<AffineDimExpr>(index) &&
        !getKnownExtents(op.getTensors()[position]))
      return error() << "needs a view that gives its dynamic sizes";
    if (isTable && isa<AffineSymbolExpr>(index))
      continue;
    std::optional<Dim> dim = Dim::fromIndex(index);
    if (!dim ||
        ((dim->step != 1 || dim->lookup) &&
         !AnchorInterface::get(op.getAnchor()).allowsStrides()) ||
        (dim->lookup && *dim->lookup >= op.getOffsets().size()))
      return error() << "has an index that is no loop, constant or their sum";
    if (dim->loop && used.test(*dim->loop))
      return error() << "names loop " << *dim->loop << " twice";
    if (dim->loop)
      used.set(*dim->loop);
    if (!staysInside(*dim, dim->loop ? loops[*dim->loop] : 1, size))
      return error() << "is read outside a dimension of size " << size;
  }
  return used;
}

static LogicalResult verifyAccesses(KernelOp op) {
  ArrayRef<int64_t> loops = op.getStaticSizes();
  llvm::SmallBitVector kept(loops.size(), true);
  if (!isNormalization(op.getAnchor()))
    for (int64_t loop :
         llvm::drop_begin(op.getOver(), op.getAnchor() == Anchor::Concat &&
                                            !op.getOver().empty()))
      kept.reset(loop);

  size_t numTensors = op.getTensors().size();
  size_t firstOutput = numTensors - op.getOutputs().size();
  size_t firstExtra = firstOutput - op.getExtras().size();
  if (op.getMaps().size() != numTensors)
    return op.emitOpError("(2) needs a map for each tensor operand");
  for (auto [position, map] :
       llvm::enumerate(op.getMaps().getAsValueRange<AffineMapAttr>())) {
    bool isTable = op.getTable() && position == op.getSources().size();
    FailureOr<llvm::SmallBitVector> used =
        verifyAccess(op, position, map, isTable);
    if (failed(used))
      return failure();
    // Attention checks the loops of its probabilities itself.
    bool isOfKeys = position >= firstOutput && isAttention(op.getAnchor()) &&
                    used->test(kept);
    if (position >= firstExtra && used->test(kept) && !isOfKeys)
      return op.emitOpError(
          "(3) indexes an operand of the epilogue by a reduced loop");
    if (position < firstOutput)
      continue;
    auto type = cast<ShapedType>(op.getTensors()[position].getType());
    if ((*used != kept && !isOfKeys) || !map.isProjectedPermutation() ||
        applyPermutationMap(map, loops) != type.getShape())
      return op.emitOpError("(3) must write each element of a result once");
  }
  return success();
}

/// Checks constraint 4 for one region, and returns the types that it yields.
static FailureOr<TypeRange> verifyBody(KernelOp op, Region &body,
                                       TypeRange leading, ValueRange tensors) {
  SmallVector<Type> expected(leading);
  for (Value tensor : tensors)
    expected.push_back(getElementTypeOrSelf(tensor));
  if (body.empty() || !llvm::equal(body.getArgumentTypes(), expected))
    return op.emitOpError("(4) needs a region with the arguments ") << expected;
  if (body.front().empty() || !isa<YieldOp>(body.front().back()))
    return op.emitOpError("(4) has a region that does not end in a yield");
  for (Operation &nested : body.front().without_terminator())
    if (!(nested.hasTrait<fgraph::ElementwiseOpTrait>() ||
          isa<fgraph::ConstantOp>(nested)) ||
        isa<ShapedType>(nested.getResult(0).getType()))
      return nested.emitOpError("(4) is no scalar op of fgraph");
  return TypeRange(body.front().back().getOperands());
}

/// The types that the anchor passes on from what the prologue yields.
static FailureOr<SmallVector<Type>> inferAnchorTypes(KernelOp op) {
  const AnchorInterface &anchor = AnchorInterface::get(op.getAnchor());
  if (!anchor.hasPrologue()) {
    if (!op.getPrologue().empty() || !op.getSources().empty())
      return op.emitOpError("(4) is a ")
             << stringifyAnchor(op.getAnchor()) << ", which has no prologue";
    return anchor.inferValueTypes(op, {});
  }
  FailureOr<TypeRange> yielded = verifyBody(
      op, op.getPrologue(), anchor.getPrologueInputs(op), op.getSources());
  if (failed(yielded))
    return failure();
  return anchor.inferValueTypes(op, *yielded);
}

LogicalResult KernelOp::verifyRegions() {
  const AnchorInterface &anchor = AnchorInterface::get(getAnchor());
  ArrayRef<int64_t> over = getOver();
  size_t numDynamic = llvm::count(getStaticSizes(), ShapedType::kDynamic);
  if (getSizes().size() < numDynamic)
    return emitOpError("needs a value for each dynamic loop");
  if (!getOffsets().empty() && !anchor.allowsStrides())
    return emitOpError("(2) has offsets, but is no map or concat");
  if (llvm::any_of(getStaticSizes(), [](int64_t size) {
        return size < 0 && ShapedType::isStatic(size);
      }))
    return emitOpError("has a loop of negative extent");
  if (!over.empty() &&
      (!anchor.worksOverLoops() || over.front() < 0 ||
       over.back() >= static_cast<int64_t>(getStaticSizes().size()) ||
       llvm::adjacent_find(over, std::greater_equal<>()) != over.end()))
    return emitOpError("(1) cannot work over the loops ") << over;
  if (anchor.hasEpsilon() != getEpsilon().has_value())
    return emitOpError("(5) must have an epsilon just if it is a norm");
  if (anchor.hasTable() != static_cast<bool>(getTable()))
    return emitOpError("(5) must have a table just if it is a gather");
  if (failed(verifyAccesses(*this)))
    return failure();

  FailureOr<SmallVector<Type>> anchorTypes = inferAnchorTypes(*this);
  if (failed(anchorTypes))
    return failure();
  FailureOr<TypeRange> yielded =
      verifyBody(*this, getEpilogue(), *anchorTypes, getExtras());
  if (failed(yielded))
    return failure();
  if (getNumResults() == 0 ||
      !llvm::equal(*yielded, llvm::map_range(getResults(), [](Value result) {
        return getElementTypeOrSelf(result);
      })))
    return emitOpError("(4) must yield an element of each result");
  if (isAttention(getAnchor()) && failed(verifyStoredProbabilities(*this)))
    return failure();
  return verifyStrategy(*this);
}
