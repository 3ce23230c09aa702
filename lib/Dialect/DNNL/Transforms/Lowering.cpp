// From a matched kernel to the dnnl dialect, and from that to the words that
// Fuse/Runtime/DNNL.h defines.

#include "Call.h"
#include "Fuse/Runtime/DNNL.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::dnnl;
using fuse::Extent;

static_assert(static_cast<int>(PostOp::Div) == FUSE_DNNL_DIV &&
                  getMaxEnumValForPostOp() + 1 == FUSE_DNNL_NUM_POST_OPS,
              "the dialect and the runtime must number post-ops alike");

Value dnnl::createPrimitive(
    OpBuilder &builder, const Call &call,
    function_ref<OpFoldResult(const Extent &)> getSize) {
  Location loc = builder.getUnknownLoc();
  auto layout = [&](const std::optional<Operand> &operand) -> Value {
    if (!operand)
      return nullptr;
    OpFoldResult offset = builder.getIndexAttr(0);
    for (const Extent &term : operand->offset)
      offset = getAsOpFoldResult(builder.createOrFold<arith::AddIOp>(
          loc, getValueOrCreateConstantIndexOp(builder, loc, getSize(term)),
          getValueOrCreateConstantIndexOp(builder, loc, offset)));
    auto sizes = llvm::map_to_vector(operand->sizes, getSize);
    auto strides = llvm::map_to_vector(operand->strides, getSize);
    return LayoutOp::create(builder, loc, sizes, strides, offset,
                            operand->element);
  };

  Type type = builder.getType<PrimitiveType>();
  Value src = layout(call.src), weights = layout(call.weights),
        bias = layout(call.bias), scale = layout(call.scale),
        shift = layout(call.shift);
  if (call.primitive == Primitive::Softmax)
    return SoftmaxOp::create(builder, loc, type, src, /*axis=*/1);
  if (call.primitive == Primitive::LayerNorm)
    return LayerNormOp::create(builder, loc, type, src, scale, shift,
                               builder.getF32FloatAttr(call.epsilon));
  Value dst = layout(call.dst);
  auto operands = llvm::map_to_vector(call.postOperands, layout);
  PostOpsAttr postOps = call.postOps.empty()
                            ? nullptr
                            : builder.getAttr<PostOpsAttr>(call.postOps);
  if (call.primitive == Primitive::Convolution)
    return ConvolutionOp::create(builder, loc, type, src, weights, bias, dst,
                                 operands, call.constantWeights, postOps,
                                 call.strides, call.dilations, call.pads);
  return MatmulOp::create(builder, loc, type, src, weights, bias, dst, operands,
                          call.constantWeights, postOps);
}

ExecuteOp dnnl::createExecute(OpBuilder &builder, const Call &call,
                              Value destination) {
  Location loc = builder.getUnknownLoc();
  Value primitive = createPrimitive(builder, call, [&](const Extent &extent) {
    return extent.materialize(builder, loc);
  });
  auto buffer = [&](const std::optional<Operand> &operand) -> Value {
    if (operand && operand->element == Element::U8)
      return ftensor::ViewOp::create(
          builder, loc, operand->buffer,
          Extent::materialize(builder, loc, operand->shape),
          builder.getI8Type());
    if (!operand || !operand->splat)
      return operand ? operand->buffer : nullptr;
    auto type = RankedTensorType::get(
        Extent::product(operand->sizes).getFactor(), builder.getF32Type());
    return fgraph::ConstantOp::create(
        builder, loc, type, DenseElementsAttr::get(type, operand->splat));
  };
  Value src = buffer(call.src), bias = buffer(call.bias),
        scale = buffer(call.scale), shift = buffer(call.shift);
  return ExecuteOp::create(builder, loc, destination.getType(), primitive, src,
                           buffer(call.weights), bias, scale, shift,
                           destination,
                           llvm::map_to_vector(call.postOperands, buffer));
}

SmallVector<OpFoldResult> dnnl::encodePrimitive(Value primitive) {
  Builder builder(primitive.getContext());
  SmallVector<int64_t> header(FUSE_DNNL_HEADER_WORDS);
  header[FUSE_DNNL_WORD_VERSION] = FUSE_DNNL_VERSION;
  auto setKind = [&](FuseDnnlKind kind, int64_t parameter) {
    header[FUSE_DNNL_WORD_KIND] = kind;
    header[FUSE_DNNL_WORD_PARAMETER] = parameter;
  };
  auto setProduct = [&](FuseDnnlKind kind, auto op) {
    setKind(kind, op.getConstantWeights());
    header[FUSE_DNNL_WORD_NUM_POST_OPS] = op.getSteps().size();
    for (PostOp step : op.getSteps())
      header.push_back(static_cast<int64_t>(step));
  };
  TypeSwitch<Operation *>(primitive.getDefiningOp())
      .Case([&](MatmulOp op) { setProduct(FUSE_DNNL_MATMUL, op); })
      .Case([&](ConvolutionOp op) { setProduct(FUSE_DNNL_CONVOLUTION, op); })
      .Case([&](LayerNormOp op) {
        setKind(FUSE_DNNL_LAYER_NORM,
                op.getEpsilon().bitcastToAPInt().getZExtValue());
      })
      .Case([&](SoftmaxOp op) { setKind(FUSE_DNNL_SOFTMAX, op.getAxis()); });

  SmallVector<OpFoldResult> words =
      getAsIndexOpFoldResult(builder.getContext(), header);
  for (Value layout : getLayouts(primitive.getDefiningOp())) {
    auto op = layout ? layout.getDefiningOp<LayoutOp>() : nullptr;
    if (!op) {
      words.push_back(builder.getIndexAttr(0));
      continue;
    }
    words.push_back(builder.getIndexAttr(llvm::size(op.getStaticSizes()) +
                                         static_cast<int64_t>(op.getElement()) *
                                             FUSE_DNNL_ELEMENT_FACTOR));
    words.append(getMixedValues(op.getStaticOffset(), op.getOffset(), builder));
    words.append(getMixedValues(op.getStaticSizes(), op.getSizes(), builder));
    words.append(
        getMixedValues(op.getStaticStrides(), op.getStrides(), builder));
  }
  if (auto op = primitive.getDefiningOp<ConvolutionOp>())
    for (ArrayRef<int64_t> values :
         {op.getStrides(), op.getDilations(), op.getPads()})
      words.append(getAsIndexOpFoldResult(builder.getContext(), values));
  return words;
}
