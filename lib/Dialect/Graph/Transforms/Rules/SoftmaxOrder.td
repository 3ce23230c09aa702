// Softmax keeps the order along its axis, so it goes if nothing else is used.

include "Constraints.td"

def OnlyOrderIsUsed : Constraint<CPred<"!checkOnlyOrderIsUsed($0)">,
                                 "is used only for its order">;

class PositionRule<Op position> : Pat<
  (position (Graph_SoftmaxOp:$p $x, $_), $axis, $keepDims, $last),
  (position $x, $axis, $keepDims, $last),
  [(OnlyOrderIsUsed $p)]>;

// arg_max(softmax(x)) = arg_max(x)
def ArgMaxOfSoftmax : PositionRule<Graph_ArgMaxOp>;

// arg_min(softmax(x)) = arg_min(x)
def ArgMinOfSoftmax : PositionRule<Graph_ArgMinOp>;

// top_k(softmax(x)).indices = top_k(x).indices
def TopKOfSoftmax : Pat<
  (Graph_TopKOp (Graph_SoftmaxOp:$p $x, $_), $axis, $k, $smallest),
  (Graph_TopKOp $x, $axis, $k, $smallest),
  [(OnlyOrderIsUsed $p)]>;
