// Every decision about tiles, from the target's registers and caches.
// docs/architecture.md gives the measurements behind them.

#include "Blocks.h"
#include "Fuse/Codegen/Dot.h"
#include "Fuse/Codegen/Grain.h"
#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Vector/Lookups.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_CHOOSETILES
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using ftensor::LevelAttr;
using ftensor::Tiling;
using linalg::LinalgOp;
using Sizes = SmallVector<int64_t>;

/// Up to this many rows use their weights about as fast as memory brings them.
constexpr int64_t kFewRows = 64;

static int64_t getLanes(const Target &target, Type element) {
  return target.vectorBytes / ftensor::getStorageBytes(element);
}

RegisterTile RegisterTile::choose(const Target &target, Type element,
                                  int64_t columns) {
  int64_t lanes = getLanes(target, element);
  int64_t vectors = target.vectorRegisters / 8;
  while (vectors > 1 && ShapedType::isStatic(columns) &&
         columns <= vectors / 2 * lanes)
    vectors /= 2;
  // Three quarters of the registers hold sums. Beyond a dozen rows, their
  // addresses no longer fit the integer registers.
  return {std::min<int64_t>(target.vectorRegisters * 3 / 4 / vectors, 12),
          vectors * lanes};
}

/// Sizes for `count` loops: `rest` for all but those in `chosen`.
static Sizes makeSizes(size_t count, int64_t rest,
                       ArrayRef<std::pair<size_t, int64_t>> chosen = {}) {
  Sizes sizes(count, rest);
  for (auto [loop, size] : chosen)
    sizes[loop] = size;
  return sizes;
}

/// The innermost loop of an operand that has more than one iteration.
static std::optional<unsigned> getContiguousLoop(LinalgOp op,
                                                 OpOperand *operand) {
  Sizes extents = op.getStaticLoopRanges();
  for (AffineExpr index :
       llvm::reverse(op.getMatchingIndexingMap(operand).getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index);
        loop && extents[loop.getPosition()] != 1)
      return loop.getPosition();
  return std::nullopt;
}

/// Whether the body only computes on its arguments and its position, which
/// vectorizes directly.
static bool isPlain(LinalgOp op) {
  return llvm::all_of(op.getBlock()->without_terminator(),
                      [](Operation &nested) {
                        return OpTrait::hasElementwiseMappableTraits(&nested) ||
                               nested.hasTrait<OpTrait::ConstantLike>() ||
                               isa<linalg::IndexOp>(nested);
                      });
}

namespace {
/// An op's schedule while it is being built.
class Schedule {
public:
  Schedule(LinalgOp op, int64_t from) : op(op), from(from) {}

  Schedule &add(Tiling tiling, ArrayRef<int64_t> sizes) {
    levels.push_back(LevelAttr::get(op.getContext(), tiling, sizes));
    return *this;
  }

  /// Adds a `compensated` level, unless there are no `blocks`.
  Schedule &compensate(ArrayRef<int64_t> blocks) {
    return blocks.empty() ? *this : add(Tiling::Compensated, blocks);
  }

  /// The number of the level that would be added next.
  int64_t end() const { return from + static_cast<int64_t>(levels.size()); }

  void attach(ArrayRef<int64_t> vector = {}) {
    op->setAttr(kScheduleAttr, ftensor::ScheduleAttr::get(op.getContext(), from,
                                                          levels, vector));
  }

  LinalgOp op;

private:
  int64_t from;
  SmallVector<LevelAttr> levels;
};

/// Schedules the ops of one kernel, the last of which writes its results.
class Scheduler {
public:
  Scheduler(ArrayRef<LinalgOp> ops, const Target &target, bool vectorize)
      : producers(ops.drop_back()), root(ops.back()), target(target),
        vectorize(vectorize) {}

  void run() {
    if (!vectorize)
      return scheduleScalars();
    for (LinalgOp op : producers) {
      if (isProduct(op))
        return isa<func::FuncOp>(op->getParentOp()) ? scheduleContraction(op)
                                                    : scheduleBlocks(op);
    }
    if (!isa<func::FuncOp>(root->getParentOp()))
      return scheduleEach();
    for (LinalgOp op : producers)
      if (op.getNumReductionLoops() > 0)
        return scheduleRows(op);
    scheduleMap();
  }

private:
  /// `count` registers of the widest type that the op computes with.
  int64_t getWidth(LinalgOp op, int64_t count) const {
    int64_t lanes = getLanes(target, Float32Type::get(op.getContext()));
    for (Value operand : op->getOperands())
      lanes = std::min(lanes, getLanes(target, getElementTypeOrSelf(operand)));
    return count * lanes;
  }

  /// Ends a schedule with vectors of `width` along `loop`.
  void finish(Schedule schedule, unsigned loop, int64_t width) const {
    LinalgOp op = schedule.op;
    size_t count = op.getNumLoops();
    // Of the roots that look elements up, gathers check their indices. The
    // others are copies that LLVM recognizes, or run once.
    bool isHot = op != root || !op.getBlock()->getOps<cf::AssertOp>().empty();
    if (count == 0 || !(isPlain(op) || (isHot && looksUpRuns(op, loop))))
      return schedule.compensate(chooseSumBlocks(op, makeSizes(count, 1)))
          .attach();
    Sizes vector = makeSizes(count, 1, {{loop, width}});
    if (op.getNumReductionLoops() > 0) {
      // The loops that reduce go inside, so that their sums stay in registers.
      Sizes parallel = vector, reducing = vector;
      for (auto [i, iterator] : llvm::enumerate(op.getIteratorTypesArray()))
        (linalg::isReductionIterator(iterator) ? parallel : reducing)[i] = 0;
      return schedule.add(Tiling::Peeled, parallel)
          .compensate(chooseSumBlocks(op, vector))
          .add(reducing[loop] ? Tiling::Partial : Tiling::Loops, reducing)
          .attach(vector);
    }
    schedule.add(Tiling::Peeled, vector).attach(vector);
  }

  /// The same for an elementwise op along its last loop. If an input is
  /// contiguous along another, its tiles are squares that transpose in
  /// registers.
  void finishMap(Schedule schedule, int64_t width) const {
    LinalgOp op = schedule.op;
    size_t count = op.getNumLoops(), last = count - 1;
    for (OpOperand *input : op.getDpsInputOperands()) {
      std::optional<unsigned> across = getContiguousLoop(op, input);
      if (!isPlain(op) || !across || across == last ||
          !op.getMatchingIndexingMap(input).isFunctionOfDim(last))
        continue;
      int64_t side = std::min<int64_t>(getWidth(op, 1), 8);
      Sizes square = makeSizes(count, 1, {{*across, side}, {last, side}});
      return schedule.add(Tiling::Peeled, square)
          .add(Tiling::Tail, makeSizes(count, 1))
          .attach(square);
    }
    finish(schedule, last, width);
  }

  /// Blocks of about `budget` points of the root's loops where `tiled` is not
  /// 0, each a multiple of that number.
  Sizes chooseTasks(ArrayRef<int64_t> tiled, int64_t budget) {
    Sizes sizes = root.getStaticLoopRanges();
    size_t outermost =
        llvm::find_if(tiled, [](int64_t s) { return s; }) - tiled.begin();
    for (size_t loop = sizes.size(); loop-- > 0;) {
      bool isDynamic = ShapedType::isDynamic(sizes[loop]);
      int64_t extent = isDynamic ? kTypicalExtent : sizes[loop];
      sizes[loop] = 0;
      if (tiled[loop] == 0)
        continue;
      if (extent <= budget && !(isDynamic && loop == outermost)) {
        budget /= extent;
        continue;
      }
      sizes[loop] = llvm::alignTo(std::max<int64_t>(budget, 1), tiled[loop]);
      budget = 0;
    }
    return sizes;
  }

  /// One nest with tiles of one element: the loops that no op reduces, and in
  /// them a loop for each reduction. Elementwise work is repeated wherever it
  /// is read.
  void scheduleScalars() {
    constexpr int64_t kRowLevel = 2, kElementLevel = 4;
    size_t count = root.getNumLoops();
    const auto *reduction = llvm::find_if(
        producers, [](LinalgOp op) { return op.getNumReductionLoops() > 0; });
    bool reduces = reduction != producers.end();
    size_t allLoops = reduces ? LinalgOp(*reduction).getNumLoops() : count;
    Sizes rows = makeSizes(count, 1);
    if (reduces && count == allLoops)
      for (auto [size, iterator] :
           llvm::zip(rows, LinalgOp(*reduction).getIteratorTypesArray()))
        size = linalg::isParallelIterator(iterator);
    // The outermost loop gives enough tasks, and leaves the nest readable.
    Sizes tasks = makeSizes(count, 0);
    for (auto [task, row, extent] :
         llvm::zip(tasks, rows, root.getStaticLoopRanges()))
      if (reduces && row != 0 && extent != 1 && !llvm::is_contained(tasks, 1))
        task = 1;
    Schedule(root, 0)
        .add(Tiling::Tasks, tasks)
        .add(Tiling::Loops, rows)
        .add(Tiling::Loops, makeSizes(count, 1))
        .attach();
    for (LinalgOp op : producers) {
      // What starts or follows a reduction has one element in each row.
      bool isPerRow = isa<linalg::FillOp>(op) ||
                      (op.getNumDpsInputs() > 0 &&
                       llvm::all_of(op.getDpsInputs(), isReduced));
      if (op.getNumReductionLoops() > 0)
        Schedule(op, kRowLevel)
            .compensate(chooseSumBlocks(op, makeSizes(op.getNumLoops(), 1)))
            .add(Tiling::Loops, makeSizes(op.getNumLoops(), 1))
            .attach();
      else
        Schedule(op, isPerRow ? kRowLevel : kElementLevel).attach();
    }
  }

  static bool isReduced(Value tensor) {
    auto op = tensor.getDefiningOp<LinalgOp>();
    return op && op.getNumReductionLoops() > 0;
  }

  void scheduleMap() {
    size_t count = root.getNumLoops();
    if (count == 0)
      return;
    int64_t width = getWidth(root, 2);
    Sizes steps = makeSizes(count, 1, {{count - 1, width}});
    for (OpOperand *input : root.getDpsInputOperands())
      if (std::optional<unsigned> loop = getContiguousLoop(root, input))
        steps[*loop] = width;
    finishMap(
        Schedule(root, 0).add(Tiling::Tasks, chooseTasks(steps, kTaskElements)),
        width);
  }

  /// Reductions and normalizations take one row at a time, so that each pass
  /// after the first finds it in cache. If rows lie across memory, they take a
  /// vector of rows instead.
  void scheduleRows(LinalgOp reduction) {
    SmallVector<utils::IteratorType> iterators =
        reduction.getIteratorTypesArray();
    unsigned along =
        getContiguousLoop(reduction, reduction.getDpsInputOperand(0))
            .value_or(iterators.size() - 1);
    bool isAcross = linalg::isParallelIterator(iterators[along]);
    // Across rows, each vector is one chain of additions, whose latency shows.
    int64_t width = getWidth(reduction, 4);
    if (!isAcross || root.getNumLoops() == iterators.size() ||
        reduction.getStaticLoopRanges()[along] % width != 0 ||
        ShapedType::isDynamic(reduction.getStaticLoopRanges()[along]))
      width = getWidth(reduction, 2);

    // An op has either the reduction's loops, or just those of its rows.
    Sizes wholeTile, rowTile;
    int64_t rowLength = 1;
    for (auto [loop, extent] :
         llvm::enumerate(reduction.getStaticLoopRanges())) {
      if (linalg::isReductionIterator(iterators[loop])) {
        wholeTile.push_back(0);
        rowLength *= ShapedType::isDynamic(extent) ? kTypicalExtent : extent;
      } else {
        wholeTile.push_back(isAcross && loop == along ? width : 1);
        rowTile.push_back(wholeTile.back());
      }
    }
    auto finishRow = [&](const Schedule &schedule) {
      LinalgOp op = schedule.op;
      // A reduction needs more sums in flight to hide their latency, unless it
      // computes exponentials, which need the registers.
      bool waits = op.getNumReductionLoops() > 0 && !isAcross &&
                   op.getBlock()->getOps<math::ExpOp>().empty();
      if (op.getNumLoops() == iterators.size())
        return finish(schedule, along, waits ? 2 * width : width);
      if (isAcross)
        return finish(schedule, llvm::find(rowTile, width) - rowTile.begin(),
                      width);
      Schedule(schedule).attach();
    };

    // After a short row, the latency of a scalar epilogue would show.
    int64_t batch = getWidth(root, 1);
    std::optional<unsigned> batched;
    if (!isAcross && root.getNumLoops() != iterators.size() &&
        !root.getBlock()->without_terminator().empty() &&
        rowLength * batch <= kTaskElements)
      batched = getContiguousLoop(root, root.getDpsInitOperand(0));
    if (batched)
      rowTile[*batched] = batch;

    ArrayRef<int64_t> tile =
        root.getNumLoops() == iterators.size() ? wholeTile : rowTile;
    Schedule schedule(root, 0);
    schedule.add(Tiling::Tasks, chooseTasks(tile, kTaskElements / rowLength))
        .add(Tiling::Peeled, tile);
    if (batched)
      finish(schedule, *batched, batch);
    else
      finishRow(schedule);
    for (LinalgOp op : producers)
      finishRow(Schedule(op, schedule.end()));
  }

  /// Tiles rows by the height of the register tile. What is left of a dynamic
  /// extent goes two rows at a time and then one, since masks would be slower.
  static void addRowLevels(Schedule &schedule, size_t rowLoop, int64_t height) {
    size_t count = schedule.op.getNumLoops();
    schedule.add(Tiling::Peeled, makeSizes(count, 0, {{rowLoop, height}}))
        .add(Tiling::Tail, makeSizes(count, 0, {{rowLoop, 2}}))
        .add(Tiling::Tail, makeSizes(count, 0, {{rowLoop, 1}}));
  }

  /// The deepest block of weights, of which each step reads `stepBytes`.
  int64_t limitDepth(int64_t stepBytes, bool waitsOnMemory) const {
    // So short a block stays in the first cache, and hardly any of a kernel's
    // weights come before its first prefetch.
    constexpr int64_t kShortBlockBytes = 32 << 10;
    // With the next block, that leaves half of the second cache to the rows.
    int64_t bytes = target.l2Bytes / 4;
    if (waitsOnMemory)
      bytes = std::min(bytes, kShortBlockBytes);
    return std::max<int64_t>(bytes / stepBytes, 1);
  }

  /// Whether the right factor is read where the caller has it, in no panels.
  static bool readsInPlace(LinalgOp op) {
    return !isProduct(op) ||
           !isa_and_present<linalg::UnPackOp, linalg::GenericOp>(
               op.getDpsInputs()[1].getDefiningOp());
  }

  /// Such a factor arrives in runs as long as the tile is wide. So the
  /// registers that a few rows leave over go to more columns.
  int64_t widen(RegisterTile tile, int64_t rows, int64_t columns,
                Type element) const {
    constexpr int64_t kMinTasks = 4;
    if (ShapedType::isDynamic(rows) || ShapedType::isDynamic(columns))
      return tile.columns;
    int64_t most = target.vectorRegisters / 2 * getLanes(target, element);
    int64_t width = tile.columns;
    while (2 * width * rows <= most && 2 * width * kMinTasks <= columns)
      width *= 2;
    return width;
  }

  /// A task takes a block of rows through one panel of columns, which stays in
  /// cache while register tiles walk down the rows. The root's last two loops
  /// are the rows and the columns, and a product has the same loops before its
  /// depth.
  void scheduleContraction(LinalgOp product) {
    size_t count = root.getNumLoops(), column = count - 1, row = count - 2;
    Schedule schedule(root, 0);
    Sizes extents = product.getStaticLoopRanges();

    Type element = getElementTypeOrSelf(product->getResult(0));
    auto tile = RegisterTile::choose(target, element, extents[column]);
    // Products that wait for a separate addition need registers of their own.
    if (std::optional<Dot> dot = Dot::lookup(product);
        dot && dot->addsSeparately() && target.vectorRegisters <= 16)
      --tile.rows;
    if (llvm::all_of(producers, readsInPlace))
      tile.columns = widen(tile, extents[row], extents[column], element);
    auto lhsCopy = product.getDpsInputs()[0].getDefiningOp<linalg::GenericOp>();
    bool isPacked = isa_and_present<linalg::UnPackOp>(
        product.getDpsInputs()[1].getDefiningOp());
    int64_t taskRows =
        lhsCopy ? chooseCopiedBlock(extents[row], extents[column], tile)
                : chooseRowBlock(extents[row], tile.rows, isPacked);
    if (ShapedType::isStatic(extents[row]) && extents[row] <= taskRows)
      tile.rows = chooseHeight(extents[row], tile.rows);
    schedule.add(
        Tiling::Tasks,
        makeSizes(count, 1, {{row, taskRows}, {column, tile.columns}}));
    int64_t taskLevel = schedule.end();
    schedule.add(Tiling::Peeled, makeSizes(count, 0, {{column, tile.columns}}));
    int64_t panelLevel = schedule.end();

    // A panel may be taken in blocks of depth. Its sums then wait in memory for
    // the epilogue, which neither a deep product notices, nor a few tiles of
    // rows that wait for their weights.
    int64_t weightBytes = ftensor::getStorageBytes(
        getElementTypeOrSelf(product.getDpsInputs()[1]));
    bool waitsOnMemory = isPacked && extents.size() == count + 1 &&
                         ShapedType::isStatic(extents[row]) &&
                         extents[row] > tile.rows && extents[row] <= kFewRows;
    int64_t maxDepth = limitDepth(tile.columns * weightBytes, waitsOnMemory);
    bool blocksDepth = extents.back() > maxDepth;
    if (!blocksDepth)
      addRowLevels(schedule, row, tile.rows);
    int64_t sumLevel = schedule.end();
    finish(schedule, column, tile.columns);

    for (LinalgOp op : producers) {
      size_t loops = op.getNumLoops();
      Schedule own(op, sumLevel);
      Sizes registers = makeSizes(loops, 1);
      if (isa<linalg::GenericOp>(op) && !isProduct(op)) {
        if (op == lhsCopy)
          finishMap(Schedule(op, taskLevel), getWidth(op, 2));
        else
          finishMap(Schedule(op, panelLevel), tile.columns);
        continue;
      }
      registers[row] = tile.rows;
      registers[column] = tile.columns;
      if (isProduct(op))
        own.compensate(chooseProductSumBlocks(op));
      if (blocksDepth && isProduct(op))
        own.add(
            Tiling::Loops,
            makeSizes(loops, 0,
                      {{loops - 1, chooseBlock(extents.back(), maxDepth, 4)}}));
      if (blocksDepth)
        addRowLevels(own, row, tile.rows);
      if (isProduct(op)) {
        Sizes depth = makeSizes(loops, 1);
        std::fill_n(depth.begin(), count, 0);
        own.add(Tiling::Loops, depth);
      }
      own.attach(registers);
    }
  }

  /// Within a loop that the lowering made, a product takes along only its zeros
  /// and the op that reads it. Each has the loops [rows, lanes, depth].
  void scheduleBlocks(LinalgOp product) {
    int64_t lanes = product.getStaticLoopRanges()[1];
    auto tile = RegisterTile::choose(
        target, getElementTypeOrSelf(product->getResult(0)), lanes);
    auto ops = llvm::to_vector(
        llvm::concat<const LinalgOp>(producers, ArrayRef(root)));
    for (LinalgOp op : ops)
      finishMap(Schedule(op, 0), lanes);
    for (LinalgOp op : llvm::make_filter_range(ops, isProduct)) {
      auto zeros = op.getDpsInits()[0].getDefiningOp<linalg::FillOp>();
      Schedule schedule(zeros ? cast<LinalgOp>(*op->user_begin()) : op, 0);
      addRowLevels(schedule, 0, tile.rows);
      if (zeros) {
        finish(schedule, 1, lanes);
        Schedule(zeros, schedule.end()).attach({tile.rows, lanes});
        schedule = Schedule(op, schedule.end());
      }
      schedule.add(Tiling::Loops, {0, 0, 1}).attach({tile.rows, lanes, 1});
    }
  }

  /// Within loops that the lowering made around no product, each op stands
  /// alone. Of reductions, only sums have a form in lanes. LLVM makes a
  /// `memcpy` of each run of a copy.
  void scheduleEach() {
    for (LinalgOp op :
         llvm::concat<const LinalgOp>(producers, ArrayRef(root))) {
      bool sums = isFloatSum(op);
      std::optional<unsigned> along = getContiguousLoop(
          op, sums ? op.getDpsInputOperand(0) : op.getDpsInitOperand(0));
      if (along && !isa<linalg::CopyOp>(op) &&
          (sums || op.getNumReductionLoops() == 0))
        finish(Schedule(op, 0), *along, getWidth(op, sums ? 4 : 2));
    }
  }

  ArrayRef<LinalgOp> producers;
  LinalgOp root;
  const Target &target;
  bool vectorize;
};

struct ChooseTiles : fuse::impl::ChooseTilesBase<ChooseTiles> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!isKernel(function))
      return;
    FailureOr<Target> target = Target::lookup(function);
    if (failed(target))
      return signalPassFailure();

    // Anything but a DAG of linalg ops with something to compute stays as it
    // is.
    SmallVector<LinalgOp> ops;
    function.walk([&](LinalgOp op) { ops.push_back(op); });
    bool hasBlocks = vectorize && !function.getOps<scf::ForallOp>().empty();
    auto results = llvm::filter_to_vector(
        function.front().getTerminator()->getOperands(),
        [](Value result) { return !result.getDefiningOp<ftensor::RangeOp>(); });
    if (ops.empty() ||
        !(hasBlocks || llvm::equal(results, ops.back()->getResults())) ||
        llvm::any_of(ops, [](LinalgOp op) {
          return llvm::is_contained(op.getStaticLoopRanges(), 0);
        }))
      return;
    Scheduler(ops, *target, vectorize).run();
  }
};
} // namespace
