!t = tensor<3x4xf32>
func.func @main(%x: !t, %y: !t, %z: !t) -> !t {
  %product = fgraph.mul %x, %y : !t loc("product")
  %sum = fgraph.add %z, %product : !t loc("sum")
  return %sum : !t
}
