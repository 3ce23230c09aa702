// The constraints and helpers that the DRR rules share.

#ifndef FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_RULES_CONSTRAINTS_TD
#define FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_RULES_CONSTRAINTS_TD

include "Fuse/Dialect/Graph/IR/GraphOps.td"
include "mlir/IR/PatternBase.td"

def HasOneUse : Constraint<CPred<"$0.hasOneUse()">, "has one use">;
def HaveSameType
    : Constraint<CPred<"$0.getType() == $1.getType()">, "have the same type">;
def IsFloat : Constraint<CPred<"isFloat($0)">, "is floating-point">;
def IsNonNegative : Constraint<CPred<"isNonNegative($0)">, "is not negative">;
class Is<string number>
    : Constraint<CPred<"isScalar($0, " # number # ")">, "is " # number>;

def IsAbsent : Constraint<CPred<"!$0">, "is absent">;
def IsNormParameter
    : Constraint<CPred<"isNormParameter($0, $1, $2.getInt())">,
                 "varies only along the normalized axes">;

// A scalar with the value of `expression`, in which `$0` is the argument.
class Scalar<string expression>
    : NativeCodeCall<"createScalar($_builder, $_loc, " # expression # ", $0)">;
class Relation<string predicate> : NativeCodeCall<
    "PredicateAttr::get($_builder.getContext(), Predicate::" # predicate # ")">;

#endif // FUSE_LIB_DIALECT_GRAPH_TRANSFORMS_RULES_CONSTRAINTS_TD
