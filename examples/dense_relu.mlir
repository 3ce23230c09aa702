// The layer that docs/architecture.md follows through the stages. Its weights are left out.
func.func @main(%x: tensor<96x64xf32>, %bias: tensor<128xf32>) -> tensor<96x128xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<64x128xf32>
  %0 = fgraph.dense %x, %w : (tensor<96x64xf32>, tensor<64x128xf32>) -> tensor<96x128xf32>
  %1 = fgraph.add %0, %bias : (tensor<96x128xf32>, tensor<128xf32>) -> tensor<96x128xf32>
  %2 = fgraph.relu %1 : tensor<96x128xf32>
  return %2 : tensor<96x128xf32>
}
