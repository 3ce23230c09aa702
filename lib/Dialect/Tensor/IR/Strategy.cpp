// The syntax of strategies and schedules, and what they need of themselves.

#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Fuse/Dialect/Tensor/IR/ByteWeights.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ftensor;
using ErrorEmitter = function_ref<InFlightDiagnostic()>;

/// These keep an edited strategy from taking hours to compile, and its products
/// from overflowing.
constexpr int64_t kMaxVectorElements = 4096, kMaxUnroll = 16,
                  kMaxBlock = INT32_MAX;

template <typename T>
static FailureOr<SmallVector<T>> parseList(AsmParser &parser) {
  SmallVector<T> list;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        FailureOr<T> element = FieldParser<T>::parse(parser);
        if (succeeded(element))
          list.push_back(*element);
        return ParseResult(element);
      }))
    return failure();
  return list;
}

template <typename T>
static void printList(AsmPrinter &printer, ArrayRef<T> list) {
  printer << '[';
  llvm::interleaveComma(list, printer, [&](T element) {
    printer.printStrippedAttrOrType(element);
  });
  printer << ']';
}

#include "Fuse/Dialect/Tensor/IR/StrategyEnums.cpp.inc"
#include "Fuse/Dialect/Tensor/IR/StrategyInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Tensor/IR/StrategyAttributes.cpp.inc"

void FTensorDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Fuse/Dialect/Tensor/IR/StrategyAttributes.cpp.inc"
      >();
}

SmallVector<StrategyAttrInterface>
ftensor::getVariants(StrategyAttrInterface strategy) {
  if (auto variants = dyn_cast<VariantsAttr>(strategy))
    return SmallVector<StrategyAttrInterface>(variants.getStrategies());
  return {strategy};
}

LogicalResult ftensor::verifyRange(ErrorEmitter emitError, StringRef name,
                                   ArrayRef<int64_t> values, int64_t least,
                                   int64_t most) {
  for (int64_t value : values)
    if (value < least || value > most)
      return emitError() << "'" << name << "' must be from " << least << " to "
                         << most << ", not " << value;
  return success();
}

LogicalResult ftensor::verifyPowersOfTwo(ErrorEmitter emitError, StringRef name,
                                         ArrayRef<int64_t> values,
                                         int64_t most) {
  for (int64_t value : values)
    if (value > most || value < 1 || !llvm::isPowerOf2_64(value))
      return emitError() << "'" << name << "' must be a power of two up to "
                         << most << ", not " << value;
  return success();
}

static LogicalResult verifyBlocks(ErrorEmitter emitError, StringRef name,
                                  ArrayRef<int64_t> sizes, int64_t least = 0) {
  return verifyRange(emitError, name, sizes, least, kMaxBlock);
}

static LogicalResult verifyVectorSize(ErrorEmitter emitError, StringRef name,
                                      ArrayRef<int64_t> shape) {
  if (failed(verifyRange(emitError, name, shape, 1, kMaxVectorElements)))
    return failure();
  int64_t elements = 1;
  for (int64_t size : shape) {
    elements *= size;
    if (elements > kMaxVectorElements)
      return emitError() << "'" << name << "' may have at most "
                         << kMaxVectorElements << " elements";
  }
  return success();
}

static LogicalResult verifyVector(ErrorEmitter emitError, StringRef name,
                                  ArrayRef<int64_t> shape, size_t maxAxes) {
  constexpr int64_t kMaxLanes = 256;
  if (failed(verifyPowersOfTwo(emitError, name, shape, kMaxLanes)))
    return failure();
  if (shape.size() - llvm::count(shape, 1) > maxAxes)
    return emitError() << "'" << name << "' may extend along at most "
                       << maxAxes << " of the loops";
  return verifyVectorSize(emitError, name, shape);
}

LogicalResult LevelAttr::verify(ErrorEmitter emitError, Tiling,
                                ArrayRef<int64_t> sizes) {
  return verifyRange(emitError, "sizes", sizes, 0, INT64_MAX);
}

LogicalResult ScheduleAttr::verify(ErrorEmitter emitError, int64_t from,
                                   ArrayRef<LevelAttr>,
                                   ArrayRef<int64_t> vector) {
  return success(succeeded(verifyBlocks(emitError, "from", from)) &&
                 succeeded(verifyBlocks(emitError, "vector", vector, 1)));
}

LogicalResult MicroKernelAttr::verify(ErrorEmitter emitError, StringRef,
                                      int64_t m, int64_t n, int64_t k, Type lhs,
                                      Type rhs, Type sum) {
  constexpr int64_t kMaxSide = 64, kMaxGroupBits = 64;
  if (failed(verifyPowersOfTwo(emitError, "[M, N, K]", {m, n, k}, kMaxSide)))
    return failure();
  if (k == 1 ? !sum.isSignlessIntOrFloat() || lhs != sum || rhs != sum
             : !areDotTypes(lhs, getGroupElement(rhs), sum))
    return emitError() << "a micro-kernel with K = " << k
                       << " cannot add products of " << lhs << " and " << rhs
                       << " to " << sum;
  if (k * std::max(lhs.getIntOrFloatBitWidth(), rhs.getIntOrFloatBitWidth()) >
      kMaxGroupBits)
    return emitError() << k << " factors take more than " << kMaxGroupBits
                       << " bits";
  return success();
}

LogicalResult PrefetchAttr::verify(ErrorEmitter emitError, int64_t minTiles,
                                   int64_t maxTiles, int64_t streams,
                                   int64_t distance, int64_t minRows) {
  constexpr int64_t kMost = 64;
  if (distance != 0 || minRows != 0) {
    if (minTiles != 0 || maxTiles != 0 || streams != 0)
      return emitError() << "a prefetch has a 'distance' or shares, not both";
    return success(
        succeeded(verifyBlocks(emitError, "distance", distance, 1)) &&
        succeeded(verifyBlocks(emitError, "min_rows", minRows)));
  }
  return success(
      succeeded(verifyPowersOfTwo(emitError, "max_tiles", maxTiles, kMost)) &&
      succeeded(
          verifyPowersOfTwo(emitError, "min_tiles", minTiles, maxTiles)) &&
      succeeded(verifyPowersOfTwo(emitError, "streams", streams, kMost)));
}

LogicalResult InnerLoopAttr::verify(ErrorEmitter emitError,
                                    MicroKernelAttr microKernel, int64_t block,
                                    int64_t unroll, PrefetchAttr, bool) {
  if (block != 0 && !isa<FloatType>(microKernel.getSum())) {
    if (microKernel.getK() != BytePanel::kGroup ||
        !microKernel.getLhs().isUnsignedInteger(8) ||
        !microKernel.getRhs().isSignlessInteger(8))
      return emitError() << "'block' is for sums of floats, or of ui8 * i8 in "
                            "groups of 4";
    if (failed(verifyRange(emitError, "block", block, 1, kMaxUnroll)))
      return failure();
    if (unroll != 1)
      return emitError() << "'unroll' must be 1, since a 'block' of integers "
                            "is one iteration";
  }
  return success(
      succeeded(verifyBlocks(emitError, "block", block)) &&
      succeeded(verifyRange(emitError, "unroll", unroll, 1, kMaxUnroll)));
}

LogicalResult MapStrategyAttr::verify(ErrorEmitter emitError,
                                      ArrayRef<int64_t> tasks,
                                      ArrayRef<int64_t> vector) {
  return success(succeeded(verifyBlocks(emitError, "tasks", tasks)) &&
                 succeeded(verifyVector(emitError, "vector", vector, 2)));
}

LogicalResult ReductionStrategyAttr::verify(
    ErrorEmitter emitError, ArrayRef<int64_t> tasks, ArrayRef<int64_t> vector,
    ArrayRef<int64_t> epilogueVector, int64_t accumulators, int64_t sumBlock) {
  return success(succeeded(verifyBlocks(emitError, "tasks", tasks)) &&
                 succeeded(verifyVector(emitError, "vector", vector, 1)) &&
                 succeeded(verifyVector(emitError, "epilogue_vector",
                                        epilogueVector, 1)) &&
                 succeeded(verifyPowersOfTwo(emitError, "accumulators",
                                             accumulators, kMaxUnroll)) &&
                 succeeded(verifyBlocks(emitError, "sum_block", sumBlock)));
}

LogicalResult FactorAttr::verify(ErrorEmitter emitError, Layout layout,
                                 Type element, ArrayRef<int64_t> vector) {
  if (!element.isIntOrFloat())
    return emitError() << "a factor is made of numbers, not " << element;
  if (layout != Layout::Copied && !vector.empty())
    return emitError() << "only a copied factor has a 'vector'";
  return verifyVector(emitError, "vector", vector, 2);
}

/// What all strategies of products need of their tiles.
static LogicalResult verifyTiles(ErrorEmitter emitError, ArrayRef<int64_t> tile,
                                 ArrayRef<int64_t> lowerTiles, int64_t taskRows,
                                 int64_t taskPanels,
                                 MicroKernelAttr microKernel) {
  constexpr int64_t kMaxRows = 32, kMaxColumns = 256;
  if (tile.size() != 2)
    return emitError() << "'tile' is [rows, columns]";
  if (failed(verifyRange(emitError, "tile", tile[0], 1, kMaxRows)) ||
      failed(verifyPowersOfTwo(emitError, "tile", tile[1], kMaxColumns)) ||
      failed(verifyVectorSize(emitError, "tile", tile)) ||
      failed(verifyBlocks(emitError, "task_rows", taskRows, 1)) ||
      failed(verifyBlocks(emitError, "task_panels", taskPanels, 1)))
    return failure();
  int64_t above = tile[0];
  for (int64_t height : lowerTiles)
    if (failed(verifyRange(emitError, "lower_tiles", height, 1,
                           std::exchange(above, height) - 1)))
      return failure();
  if (tile[0] % microKernel.getM() != 0 || tile[1] % microKernel.getN() != 0)
    return emitError() << "'tile' must hold whole micro-kernels of "
                       << microKernel.getM() << " x " << microKernel.getN();
  return success();
}

LogicalResult
ProductStrategyAttr::verify(ErrorEmitter emitError, ArrayRef<int64_t> tile,
                            ArrayRef<int64_t> lowerTiles, int64_t taskRows,
                            int64_t taskPanels, int64_t depthBlock,
                            int64_t sumBlock, FactorAttr lhs,
                            ArrayRef<FactorAttr> rhs, InnerLoopAttr innerLoop) {
  MicroKernelAttr microKernel = innerLoop.getMicroKernel();
  if (failed(verifyTiles(emitError, tile, lowerTiles, taskRows, taskPanels,
                         microKernel)) ||
      failed(verifyBlocks(emitError, "depth_block", depthBlock)) ||
      failed(verifyBlocks(emitError, "sum_block", sumBlock)))
    return failure();
  if (sumBlock != 0 && !isa<FloatType>(microKernel.getSum()))
    return emitError() << "'sum_block' is for floats: integers are exact";
  if (int64_t steps = getNarrowSteps(innerLoop);
      steps != 0 && depthBlock % steps != 0)
    return emitError() << "'depth_block' must hold whole blocks of " << steps
                       << " steps";
  if (lhs.getLayout() == Layout::Packed)
    return emitError() << "only a right factor can be packed";
  auto isPacked = [](FactorAttr factor) {
    return factor.getLayout() == Layout::Packed;
  };
  if (innerLoop.getPrefetchWeights() && llvm::none_of(rhs, isPacked))
    return emitError() << "'prefetch_weights' needs a packed factor";
  if (taskPanels > 1 && !llvm::all_of(rhs, isPacked))
    return emitError() << "'task_panels' needs packed factors";
  return success();
}

LogicalResult BlockedProductStrategyAttr::verify(
    ErrorEmitter emitError, ArrayRef<int64_t> tile,
    ArrayRef<int64_t> lowerTiles, int64_t taskRows, int64_t taskPanels,
    int64_t wordBlock, int64_t sumBlock, Type, bool, InnerLoopAttr innerLoop) {
  if (PrefetchAttr prefetch = innerLoop.getPrefetchWeights();
      prefetch && prefetch.getDistance() == 0)
    return emitError() << "blocked weights are prefetched at a 'distance'";
  return success(
      succeeded(verifyTiles(emitError, tile, lowerTiles, taskRows, taskPanels,
                            innerLoop.getMicroKernel())) &&
      succeeded(verifyBlocks(emitError, "word_block", wordBlock)) &&
      succeeded(verifyBlocks(emitError, "sum_block", sumBlock)));
}

LogicalResult LineStrategyAttr::verify(ErrorEmitter emitError, int64_t outer,
                                       int64_t inner, int64_t vector, bool) {
  return success(
      succeeded(verifyBlocks(emitError, "outer", outer, 1)) &&
      succeeded(verifyBlocks(emitError, "inner", inner, 1)) &&
      (vector == 0 || succeeded(verifyVector(emitError, "vector", vector, 1))));
}

LogicalResult ScalarStrategyAttr::verify(ErrorEmitter emitError,
                                         int64_t sumBlock) {
  return verifyBlocks(emitError, "sum_block", sumBlock);
}

LogicalResult VariantsAttr::verify(ErrorEmitter emitError, int64_t,
                                   ArrayRef<int64_t> bounds,
                                   ArrayRef<StrategyAttrInterface> strategies) {
  if (bounds.empty() || strategies.size() != bounds.size() + 1)
    return emitError() << "'up_to' needs a bound for each strategy but the "
                          "last, and at least one";
  if (bounds.front() < 0 ||
      std::adjacent_find(bounds.begin(), bounds.end(),
                         std::greater_equal<>()) != bounds.end())
    return emitError() << "the bounds in 'up_to' must ascend from 0 or more";
  if (llvm::any_of(strategies, llvm::IsaPred<VariantsAttr>))
    return emitError() << "variants cannot be nested";
  return success();
}
