// A convolution with padding, batch norm and ReLU, in its two forms.

// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=bufferize offload=none vectorize=false' \
// RUN:   | FileCheck %s --check-prefix=SCALAR --implicit-check-not=alloc \
// RUN:     --implicit-check-not=memref.store --implicit-check-not=fexec.launch
// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=vectorize offload=none cpu=x86-64-v3' \
// RUN:   | FileCheck %s --check-prefix=VECTOR

// One kernel, one accumulator, one store for each output, and no buffer.
// SCALAR:      fexec.launch @conv
// SCALAR:      func.func private @conv
// SCALAR:      scf.for
// SCALAR:        scf.for
// SCALAR:          %[[SUM:.*]] = scf.for {{.*}} iter_args(%[[A:.*]] = %{{.*}}) -> (f32)
// SCALAR:            scf.for {{.*}} iter_args(%[[B:.*]] = %[[A]]) -> (f32)
// SCALAR:              scf.for {{.*}} iter_args(%[[C:.*]] = %[[B]]) -> (f32)
// SCALAR:                arith.cmpi ult
// SCALAR:                arith.mulf
// SCALAR-NEXT:           arith.addf %[[C]]
// SCALAR:          arith.subf %[[SUM]]
// SCALAR:          memref.store

// A task copies its own windows, a vector at a time, for dense's register tiles.
// VECTOR-LABEL: func.func private @conv
// VECTOR:       scf.forall
// VECTOR:         arith.cmpi ult
// VECTOR:         vector.transfer_read {{.*}} vector<16xf32>
// VECTOR:         arith.select {{.*}} vector<16xf32>
// VECTOR:         vector.contract {{.*}} into vector<6x16xf32>
// VECTOR-NOT:   tensor.extract %
func.func @main(%x: tensor<1x24x24x32xf32>, %w: tensor<3x3x32x16xf32>, %mean: tensor<16xf32>,
                %scale: tensor<16xf32>, %shift: tensor<16xf32>) -> tensor<1x24x24x16xf32> {
  %0 = fgraph.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1]
      : (tensor<1x24x24x32xf32>, tensor<3x3x32x16xf32>) -> tensor<1x24x24x16xf32>
  %1 = fgraph.sub %0, %mean : (tensor<1x24x24x16xf32>, tensor<16xf32>) -> tensor<1x24x24x16xf32>
  %2 = fgraph.mul %1, %scale : (tensor<1x24x24x16xf32>, tensor<16xf32>) -> tensor<1x24x24x16xf32>
  %3 = fgraph.add %2, %shift : (tensor<1x24x24x16xf32>, tensor<16xf32>) -> tensor<1x24x24x16xf32>
  %4 = fgraph.relu %3 : tensor<1x24x24x16xf32>
  return %4 : tensor<1x24x24x16xf32>
}
