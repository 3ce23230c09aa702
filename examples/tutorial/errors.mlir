!t = tensor<64x1000xf32>
!rows = tensor<64xf32>
func.func @main(%x: !t, %y: !t) -> (!rows, !rows) {
  %error = fgraph.sub %x, %y : !t loc("error")
  %bias = fgraph.mean %error axes [1] : !t -> !rows loc("bias")
  %worst = fgraph.reduce_max %error axes [1] : !t -> !rows loc("worst")
  return %bias, %worst : !rows, !rows
}
