// Softmax keeps the place of the largest entry along its axis, so it goes if
// nothing else is used. It does not keep the order of the others, whose
// probabilities may all underflow to 0.

include "Constraints.td"

def OnlyLargestIsFound : Constraint<CPred<"!checkOnlyLargestIsFound($0)">,
                                    "is used only to find its largest entry">;

// `$0` in the rows of `$1` along axis `$2` whose probabilities are numbers.
def OrFirstIfNan
    : NativeCodeCall<"selectFirstIfNan($_builder, $_loc, $0, $1, $2.getInt())">;

// arg_max(softmax(x)) = max(x) < inf ? arg_max(x) : 0
def ArgMaxOfSoftmax : Pat<
  (Graph_ArgMaxOp (Graph_SoftmaxOp:$p $x, $_), $axis, $keepDims, $last),
  (OrFirstIfNan (Graph_ArgMaxOp $x, $axis, $keepDims, $last), $x, $axis),
  [(OnlyLargestIsFound $p)]>;

// top_k(softmax(x), 1).indices = max(x) < inf ? top_k(x, 1).indices : 0
def TopKOfSoftmax : Pattern<
  (Graph_TopKOp (Graph_SoftmaxOp:$p $x, $_), $axis, $k, $smallest),
  [(Graph_TopKOp:$top__0 $x, $axis, $k, $smallest),
   (OrFirstIfNan $top__1, $x, $axis)],
  [(OnlyLargestIsFound $p)]>;
