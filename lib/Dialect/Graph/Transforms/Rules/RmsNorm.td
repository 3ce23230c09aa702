// An RMS norm absorbs the scale that follows it.

include "Constraints.td"

// rms_norm(x) * g = rms_norm(x, scale: g)
def RmsNormScale : Pat<
  (Graph_MulOp:$scaled
    (either (Graph_RmsNormOp:$norm $x, $scale, $axis, $epsilon), $g)),
  (Graph_RmsNormOp $x, $g, $axis, $epsilon),
  [(IsAbsent $scale), (HasOneUse $norm), (HaveSameType $scaled, $norm),
   (IsNormParameter $g, $norm, $axis)]>;
