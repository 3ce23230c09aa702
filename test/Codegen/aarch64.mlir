// Each Arm core multiplies with the best instruction that it has, in loops that
// never touch the stack.

// RUN: rm -rf %t && mkdir %t
// RUN: python %S/Inputs/narrow_dense.py int8 %t/int8.onnx 96 768
// RUN: python %S/Inputs/narrow_dense.py uint8 %t/uint8.onnx 96 768
// RUN: python %S/Inputs/narrow_dense.py float32 %t/float32.onnx 120 768
// DEFINE: %{cpu} = neoverse-n1
// DEFINE: %{emit} = fuse-translate --emit-object --target=aarch64-linux-gnu --cpu=%{cpu} -o %t/a.o
// DEFINE: %{loops} = python %S/Inputs/arm_loops.py %t/a.o %{cpu}
// DEFINE: %{check} = FileCheck %s --implicit-check-not='[sp' --implicit-check-not='[x29' --check-prefix

// It has two pipes for vectors.
// RUN: %{emit} %t/float32.onnx && %{loops} fmla 2 | %{check}=F32
// F32: fmla v{{.*}}.4s, v{{.*}}.4s, v{{.*}}.s[3]
// F32: {{^9[0-9]}}% of the peak
// RUN: %{emit} %t/int8.onnx && %{loops} sdot | %{check}=DOT
// RUN: %{emit} %t/uint8.onnx && %{loops} udot | %{check}=DOT
// RUN: %{emit} %s --precision=int8 && %{loops} sdot | %{check}=DOT
// DOT: dot v{{.*}}.4s, v{{.*}}.16b, v{{.*}}.4b[0]

// This one has four.
// REDEFINE: %{cpu} = neoverse-v1
// RUN: %{emit} %t/float32.onnx && %{loops} fmla 4 | %{check}=F32
// RUN: %{emit} %t/int8.onnx && %{loops} usmmla | %{check}=MATRIX --implicit-check-not=zip
// RUN: %{emit} %t/uint8.onnx && %{loops} ummla | %{check}=MATRIX --implicit-check-not=zip
// RUN: %{emit} %s --precision=int8 && %{loops} smmla | %{check}=MATRIX --implicit-check-not=zip
// RUN: %{emit} %t/float32.onnx --precision=bf16 && %{loops} bfmmla | %{check}=MATRIX --implicit-check-not=zip
// MATRIX: mmla v{{.*}}.4s

func.func @main(%x: tensor<40x512xf32>) -> tensor<40x128xf32> {
  %bytes = fgraph.constant dense<33> : tensor<128x256xui8>
  %scales = fgraph.constant dense<0.5> : tensor<128x16xf32>
  %w = fgraph.dequantize_blocks %bytes, %scales bits 4 block 32 axis 1 columns 512
      : (tensor<128x256xui8>, tensor<128x16xf32>) -> tensor<128x512xf32>
  %y = fgraph.dense %x, %w transposed : (tensor<40x512xf32>, tensor<128x512xf32>) -> tensor<40x128xf32>
  return %y : tensor<40x128xf32>
}
