// A layer norm absorbs the scale and the shift that follow it.

include "Constraints.td"

// DRR's own builder cannot leave an optional operand out.
def LayerNormOf
    : NativeCodeCall<"LayerNormOp::create($_builder, $_loc, $0, $1, $2, $3, $4)">;

// layer_norm(x) * g = layer_norm(x, scale: g)
def LayerNormScale : Pat<
  (Graph_MulOp:$scaled
    (either (Graph_LayerNormOp:$norm $x, $scale, $shift, $axis, $epsilon), $g)),
  (LayerNormOf $x, $g, $shift, $axis, $epsilon),
  [(IsAbsent $scale), (IsAbsent $shift), (HasOneUse $norm),
   (HaveSameType $scaled, $norm), (IsNormParameter $g, $norm, $axis)]>;

// layer_norm(x, scale) + b = layer_norm(x, scale, shift: b)
def LayerNormShift : Pat<
  (Graph_AddOp:$shifted
    (either (Graph_LayerNormOp:$norm $x, $scale, $shift, $axis, $epsilon), $b)),
  (LayerNormOf $x, $scale, $b, $axis, $epsilon),
  [(IsAbsent $shift), (HasOneUse $norm), (HaveSameType $shifted, $norm),
   (IsNormParameter $b, $norm, $axis)]>;
