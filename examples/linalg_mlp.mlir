// Two dense layers in linalg on tensors, for any number of rows.

#each = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>

func.func @main(%x: tensor<?x37xf32>, %w1: tensor<37x70xf32>, %b1: tensor<70xf32>,
                %w2: tensor<19x70xf32>, %b2: tensor<19xf32>) -> tensor<?x19xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x37xf32>

  // The sums start at zero, and the bias and the rectifier follow.
  %wide = tensor.empty(%rows) : tensor<?x70xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%wide : tensor<?x70xf32>) -> tensor<?x70xf32>
  %sums = linalg.matmul ins(%x, %w1 : tensor<?x37xf32>, tensor<37x70xf32>)
      outs(%zeros : tensor<?x70xf32>) -> tensor<?x70xf32>
  %hidden = linalg.generic
      {indexing_maps = [#each, #column, #each], iterator_types = ["parallel", "parallel"]}
      ins(%sums, %b1 : tensor<?x70xf32>, tensor<70xf32>) outs(%wide : tensor<?x70xf32>) {
  ^bb0(%sum: f32, %bias: f32, %unused: f32):
    %biased = arith.addf %sum, %bias : f32
    %rectified = arith.maximumf %biased, %zero : f32
    linalg.yield %rectified : f32
  } -> tensor<?x70xf32>

  // These sums start at the bias, and their weights are transposed.
  %narrow = tensor.empty(%rows) : tensor<?x19xf32>
  %biases = linalg.broadcast ins(%b2 : tensor<19xf32>) outs(%narrow : tensor<?x19xf32>)
      dimensions = [0]
  %y = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%hidden, %w2 : tensor<?x70xf32>, tensor<19x70xf32>)
      outs(%biases : tensor<?x19xf32>) -> tensor<?x19xf32>
  return %y : tensor<?x19xf32>
}
