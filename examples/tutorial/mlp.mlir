!hidden = tensor<1x128xf32>
!logits = tensor<1x10xf32>
func.func @main(%x: tensor<1x784xf32>, %w1: tensor<128x784xf32>, %b1: tensor<128xf32>,
                %w2: tensor<10x128xf32>, %b2: tensor<10xf32>) -> !logits {
  %0 = fgraph.dense %x, %w1 transposed : (tensor<1x784xf32>, tensor<128x784xf32>) -> !hidden loc("dense1")
  %1 = fgraph.add %0, %b1 : (!hidden, tensor<128xf32>) -> !hidden loc("bias1")
  %2 = fgraph.relu %1 : !hidden loc("relu")
  %3 = fgraph.dense %2, %w2 transposed : (!hidden, tensor<10x128xf32>) -> !logits loc("dense2")
  %4 = fgraph.add %3, %b2 : (!logits, tensor<10xf32>) -> !logits loc("bias2")
  return %4 : !logits
}
