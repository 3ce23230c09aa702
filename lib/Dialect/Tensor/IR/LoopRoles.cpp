// The loop nests of kernels, and of the graph ops that run like them.

#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ftensor;
using namespace mlir::fgraph;
using fuse::Extent;
using fuse::Extents;

LoopList ftensor::joinLoops(std::initializer_list<ArrayRef<unsigned>> lists) {
  LoopList loops;
  for (ArrayRef<unsigned> list : lists)
    llvm::append_range(loops, list);
  return loops;
}

std::optional<AnchorFamily> ftensor::getFamily(Operation *op) {
  if (auto kernel = dyn_cast<KernelOp>(op))
    return getFamily(kernel.getAnchor());
  if (isa<ArgMaxOp, ArgMinOp>(op))
    return AnchorFamily::Reduction;
  if (isa<DequantizeBlocksOp, FromSizeOp, IotaOp>(op))
    return AnchorFamily::Map;
  return std::nullopt;
}

bool ftensor::walksLines(Operation *op) {
  return isa<CumsumOp, ScatterOp, TopKOp>(op);
}

bool ftensor::walksLinesTogether(Operation *op) {
  auto scatter = dyn_cast<ScatterOp>(op);
  return scatter ? scatter.updatesSlices() : isa<CumsumOp>(op);
}

bool ftensor::takesStrategy(Operation *op) {
  if (isa<KernelOp>(op))
    return true;
  return (getFamily(op) || walksLines(op)) &&
         llvm::all_of(op->getOperands(), [](Value operand) {
           return !isa<ShapedType>(operand.getType()) ||
                  getKnownExtents(operand);
         });
}

Access ftensor::accessWhole(Value tensor, Type element,
                            ArrayRef<Extent> shape) {
  Access access{tensor ? stripViews(tensor) : Value(), element, {}};
  for (auto [loop, extent] : llvm::enumerate(shape))
    access.dims.push_back({extent, loop});
  return access;
}

static Kernel getNest(KernelOp op) {
  Kernel kernel(op);
  AnchorFamily family = getFamily(kernel.anchor);
  if (std::optional<unsigned> axis = kernel.getConcatAxis()) {
    for (Access &source : kernel.sources)
      for (Dim &dim : source.dims)
        if (dim.loop && kernel.loops[*dim.loop].reduced)
          dim.loop = axis;
    kernel.loops.truncate(op.getOver()[1]);
    return kernel;
  }
  if (getWindows(kernel))
    splitAlongAxes(kernel, 1);
  if (family == AnchorFamily::Map || family == AnchorFamily::Gather ||
      !op.getOver().empty())
    return kernel;
  if (family == AnchorFamily::Normalization)
    for (Access &output : kernel.outputs)
      output.dims.push_back({1, kernel.loops.size()});
  kernel.loops.push_back({1, /*reduced=*/true});
  return kernel;
}

static Kernel getNestAroundAxis(Value input, int64_t axis) {
  Extents sizes = *getKnownExtents(input);
  Extents shape{Extent::product(ArrayRef(sizes).take_front(axis)), sizes[axis],
                Extent::product(ArrayRef(sizes).drop_front(axis + 1))};
  Kernel kernel;
  kernel.loops = {
      {shape[kOuter]}, {shape[kAlong], /*reduced=*/true}, {shape[kInner]}};
  kernel.sources = {accessWhole(input, getElementTypeOrSelf(input), shape)};
  return kernel;
}

static Kernel getNestOfResult(Operation *op, const Extents &shape) {
  Kernel kernel;
  for (const Extent &extent : shape)
    kernel.loops.push_back({extent});
  kernel.outputs = {
      accessWhole(nullptr, getElementTypeOrSelf(op->getResult(0)), shape)};
  return kernel;
}

Kernel ftensor::getLoopNest(Operation *op) {
  return TypeSwitch<Operation *, Kernel>(op)
      .Case(getNest)
      .Case<ArgMaxOp, ArgMinOp>([](auto search) {
        Kernel kernel = getNestAroundAxis(search.getInput(), search.getAxis());
        kernel.outputs = {{nullptr,
                           getElementTypeOrSelf(search.getType()),
                           {{kernel.loops[kOuter].extent, kOuter},
                            {kernel.loops[kInner].extent, kInner}}}};
        return kernel;
      })
      .Case<CumsumOp, ScatterOp, TopKOp>([](auto walk) {
        return getNestAroundAxis(walk.getInput(), walk.getAxis());
      })
      .Case([](DequantizeBlocksOp map) {
        return getNestOfResult(map, *getKnownExtents(map));
      })
      .Case([](IotaOp map) {
        return getNestOfResult(map, Extent::from(map.getMixedSizes()));
      })
      .Default([](Operation *scalar) { return getNestOfResult(scalar, {}); });
}

bool ftensor::isEmpty(const Kernel &kernel) {
  return llvm::any_of(kernel.loops,
                      [](const Loop &loop) { return loop.extent == 0; });
}

std::optional<unsigned> ftensor::getContiguousLoop(const Kernel &kernel,
                                                   const Access &access) {
  for (const Dim &dim : llvm::reverse(access.dims))
    if (dim.loop && kernel.loops[*dim.loop].extent != 1)
      return dim.loop;
  return std::nullopt;
}

static bool readsWindowsConsecutively(WindowsOp op, const Access &windows,
                                      unsigned loop) {
  if (!windows.find(loop))
    return true;
  std::optional<size_t> axis = getAxisWalked(windows, loop);
  if (!axis)
    return false;
  size_t rank = op.getStrides().size();
  if (*axis == 0 || *axis > 2 * rank)
    return true;
  size_t spatial = (*axis - 1) % rank;
  // Along the input's last dimension, a masked read takes padding and steps.
  if (op.getChannelsFirst() && spatial + 1 == rank &&
      (*axis == rank || mayLeaveInput(op, spatial)))
    return true;
  return !mayLeaveInput(op, spatial) &&
         (*axis <= rank ? op.getStrides() : op.getDilations())[spatial] == 1;
}

bool ftensor::looksUpConsecutively(Operation *op, const Kernel &kernel,
                                   unsigned loop) {
  if (WindowsOp windows = getWindows(kernel))
    return readsWindowsConsecutively(windows, kernel.sources.front(), loop);
  // Fields are taken out of their bytes one by one.
  if (isa<DequantizeBlocksOp>(op) ||
      (kernel.table &&
       kernel.table->buffer.getDefiningOp<DequantizeBlocksOp>()))
    return false;
  return !kernel.table ||
         llvm::none_of(
             cast<KernelOp>(op).getPrologue().front().back().getOperands(),
             [&](Value index) { return kernel.dependsOn(index, loop); });
}
