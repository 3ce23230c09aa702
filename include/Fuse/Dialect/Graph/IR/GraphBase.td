// The fgraph dialect: its attributes, its types and the base class of its ops.

#ifndef FUSE_DIALECT_GRAPH_IR_GRAPHBASE_TD
#define FUSE_DIALECT_GRAPH_IR_GRAPHBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "fgraph";
  let cppNamespace = "::mlir::fgraph";
  let summary = "Neural-network graphs, one framework operation per op";
  let description = [{
    Operations on ranked tensors: the primitives that front ends emit, and the
    composites that rules recover from them. Only `entropy` has a side effect.

    - Signedness is in the type. `i1` is a boolean, `i8` to `i64` are signed,
      and `ui8` to `ui64` are unsigned. Integer arithmetic wraps around.
    - `i4` and `ui4` can be moved, compared and cast, but have no arithmetic.
      In memory each takes the low half of a byte.
    - Shapes broadcast as in NumPy, except that a dynamic dimension never
      stretches: it must equal its partner, which is checked at the call.
    - Dynamic sizes are `index` values, made by `tensor.dim` and `arith` ops.
    - Axes count from 0 and are never negative.
    - An op that can fail at run time, on an index or on a dynamic size, is not
      speculatable.

    A verifier's message ends with the number of the constraint that it found
    broken.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::tensor::TensorDialect"
  ];
  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

def Graph_Float : AnyTypeOf<[F16, BF16, F32, F64], "floating-point">;
def Graph_Integer
    : AnyTypeOf<[I8, I16, I32, I64, UI8, UI16, UI32, UI64], "integer">;
def Graph_Bool : AnyTypeOf<[I1], "boolean">;
def Graph_Bits : AnyTypeOf<[Graph_Integer, Graph_Bool], "integer or boolean">;
def Graph_Number : AnyTypeOf<[Graph_Float, Graph_Integer], "numeric">;
def Graph_Element
    : AnyTypeOf<[Graph_Number, I<4>, UI<4>, Graph_Bool], "numeric or boolean">;

class Graph_TensorOf<Type element> : RankedTensorOf<[element]>;
class Graph_TensorOrScalarOf<Type element>
    : AnyTypeOf<[Graph_TensorOf<element>, element],
                element.summary # " ranked tensor or scalar">;

def Graph_Tensor : Graph_TensorOf<Graph_Element>;
def Graph_FloatTensor : Graph_TensorOf<Graph_Float>;
def Graph_IntegerTensor : Graph_TensorOf<Graph_Integer>;
def Graph_NumberTensor : Graph_TensorOf<Graph_Number>;

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

// An I64Attr whose accessor is signed, like the shapes that it is used with.
def Graph_I64Attr : TypedSignlessIntegerAttrBase<
    I64, "int64_t", "64-bit signless integer attribute"> {
  let convertFromStorage = "$_self.getInt()";
}

def Graph_Predicate : I32EnumAttr<"Predicate", "comparison predicate", [
    I32EnumAttrCase<"eq", 0>, I32EnumAttrCase<"ne", 1>,
    I32EnumAttrCase<"lt", 2>, I32EnumAttrCase<"le", 3>,
    I32EnumAttrCase<"gt", 4>, I32EnumAttrCase<"ge", 5>]> {
  let cppNamespace = "::mlir::fgraph";
}

def Graph_Combiner : I32EnumAttr<"Combiner", "what a scatter makes of two values", [
    I32EnumAttrCase<"replace", 0>, I32EnumAttrCase<"add", 1>,
    I32EnumAttrCase<"mul", 2>, I32EnumAttrCase<"max", 3>,
    I32EnumAttrCase<"min", 4>]> {
  let cppNamespace = "::mlir::fgraph";
}

def Graph_FileAttr : AttrDef<Graph_Dialect, "File", [TypedAttrInterface]> {
  let mnemonic = "file";
  let summary = "A tensor whose elements stay in a file";
  let description = [{
    The elements lie at byte `offset` of the file at `path`: row-major,
    little-endian, and one byte for each boolean. `hash` is the 64-bit XXH3 of
    those bytes, so a file that has changed is an error and not a wrong result.

    - (C1) The type is a tensor of static shape.
    - (C2) The path is absolute.

    ```mlir
    #fgraph.file<"/models/bert.onnx", offset = 4096, hash = 81985529216486895>
        : tensor<768x3072xf32>
    ```
  }];
  let parameters = (ins AttributeSelfTypeParameter<"">:$type,
                        StringRefParameter<>:$path,
                        "uint64_t":$offset,
                        "uint64_t":$hash);
  let builders = [
    AttrBuilderWithInferredContext<(ins "::mlir::Type":$type,
        "::llvm::StringRef":$path, "uint64_t":$offset, "uint64_t":$hash), [{
      return $_get(type.getContext(), type, path, offset, hash);
    }]>
  ];
  let assemblyFormat =
      "`<` $path `,` `offset` `=` $offset `,` `hash` `=` $hash `>`";
  let genVerifyDecl = 1;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

// MLIR's InferTypeOpAdaptor, but safe on whatever a user's rule puts together:
// the op's own inference runs only on the attributes and tensors it expects.
def Graph_InferType : TraitList<[
  DeclareOpInterfaceMethods<InferTypeOpInterface>,
  NativeOpTrait<"InferTypeOpAdaptor", [], [{
        static ::llvm::LogicalResult
        inferReturnTypes(::mlir::MLIRContext *context,
                                std::optional<::mlir::Location> location,
                                Adaptor adaptor,
                                ::llvm::SmallVectorImpl<::mlir::Type> &inferredReturnTypes);
      }], [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *context, std::optional<::mlir::Location> location,
        ::mlir::ValueRange operands, ::mlir::DictionaryAttr attributes,
        ::mlir::OpaqueProperties properties, ::mlir::RegionRange regions,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      Adaptor adaptor(operands, attributes, properties, regions);
      if (failed(detail::checkOperands<$cppClass>(location, operands)) ||
          failed(adaptor.verify(location.value_or(UnknownLoc::get(context)))))
        return ::mlir::failure();
      return inferReturnTypes(context, location, adaptor, types);
    }
  }]>
]>;

def Graph_SpeculatableUnlessChecked
    : NativeOpTrait<"SpeculatableUnlessChecked"> {
  let cppNamespace = "::mlir::fgraph";
}

// Reifies the results' shapes by the op's rule in ShapeRules.cpp.
def Graph_ShapeRule : NativeOpTrait<"ShapeRuleOpTrait", [], [{}], [{
    ::llvm::LogicalResult $cppClass::reifyResultShapes(
        ::mlir::OpBuilder &builder, ::mlir::ReifiedRankedShapedTypeDims &shapes) {
      return detail::reifyShapes(builder, *this, shapes);
    }
  }]> {
  let cppNamespace = "::mlir::fgraph";
}

class Graph_Op<string mnemonic, list<Trait> traits = []>
    : Op<Graph_Dialect, mnemonic, traits # [
        NoMemoryEffect, ConditionallySpeculatable, Graph_SpeculatableUnlessChecked,
        Graph_ShapeRule,
        DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface,
                                  ["reifyResultShapes"]>]>;

#endif // FUSE_DIALECT_GRAPH_IR_GRAPHBASE_TD
