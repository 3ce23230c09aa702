// The dnnl dialect, with its types, attributes and ops.

#ifndef FUSE_DIALECT_DNNL_IR_DNNLOPS_H
#define FUSE_DIALECT_DNNL_IR_DNNLOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Fuse/Dialect/DNNL/IR/DNNLDialect.h.inc"
#include "Fuse/Dialect/DNNL/IR/DNNLEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/DNNL/IR/DNNLAttributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Fuse/Dialect/DNNL/IR/DNNLTypes.h.inc"

#define GET_OP_CLASSES
#include "Fuse/Dialect/DNNL/IR/DNNLOps.h.inc"

namespace mlir::dnnl {

inline bool isBinary(PostOp step) { return step <= PostOp::Div; }

/// The layouts of the op that describes a primitive, in the order of the
/// buffers of `dnnl.execute`, with null for an absent one. Empty for other ops.
SmallVector<Value> getLayouts(Operation *primitive);

void registerBufferizableOpInterfaceExternalModels(DialectRegistry &registry);

} // namespace mlir::dnnl

#endif // FUSE_DIALECT_DNNL_IR_DNNLOPS_H
