// RUN: fuse-opt %s --fgraph-resolve-shapes | FileCheck %s --implicit-check-not=cf.assert
// RUN: fuse-opt %s --fgraph-resolve-shapes --fgraph-resolve-shapes \
// RUN:   | FileCheck %s --implicit-check-not=cf.assert

!t = tensor<?xf32>

// What a branch has checked is checked again after it.
// CHECK-LABEL: @branch(
// CHECK: scf.if
// CHECK:   cf.assert {{.*}}"add {{.*}} needs
// CHECK: } else {
// CHECK: %[[N:.+]] = tensor.dim %arg0
// CHECK: cf.assert {{.*}}"mul {{.*}} needs
// CHECK: return %{{.+}}, %[[N]]
func.func @branch(%a: !t, %b: !t, %flag: i1) -> (!t, index) {
  %c0 = arith.constant 0 : index
  %y = scf.if %flag -> !t {
    %sum = fgraph.add %a, %b : (!t, !t) -> !t
    scf.yield %sum : !t
  } else {
    scf.yield %a : !t
  }
  %n = tensor.dim %y, %c0 : !t
  %z = fgraph.mul %a, %b : (!t, !t) -> !t
  return %z, %n : !t, index
}

// The second tensor grows, and the third takes its size one iteration later.
// CHECK-LABEL: @loop(
// CHECK: %[[R:.+]]:3 = scf.for
// CHECK-DAG: %[[N:.+]] = tensor.dim %arg0
// CHECK-DAG: %[[GROWN:.+]] = tensor.dim %[[R]]#1
// CHECK-DAG: %[[BEHIND:.+]] = tensor.dim %[[R]]#2
// CHECK: return %[[N]], %[[GROWN]], %[[BEHIND]]
func.func @loop(%x: !t, %count: index) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:3 = scf.for %i = %c0 to %count step %c1 iter_args(%a = %x, %b = %x, %c = %x) -> (!t, !t, !t) {
    %same = fgraph.add %a, %x : (!t, !t) -> !t
    %more = fgraph.concat %b, %x axis 0 : (!t, !t) -> !t
    scf.yield %same, %more, %b : !t, !t, !t
  }
  %0 = tensor.dim %r#0, %c0 : !t
  %1 = tensor.dim %r#1, %c0 : !t
  %2 = tensor.dim %r#2, %c0 : !t
  return %0, %1, %2 : index, index, index
}

// CHECK-LABEL: @counter_in_range(
func.func @counter_in_range(%x: !t) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : !t
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> f32 {
    %term = tensor.extract %x[%i] : !t
    %next = arith.addf %sum, %term : f32
    scf.yield %next : f32
  }
  return %total : f32
}

// CHECK-LABEL: @from_data(
// CHECK: tensor.extract
// CHECK: cf.assert {{.*}}"broadcast {{.*}} needs 'arg1' to be at least 0
// CHECK: fgraph.broadcast
func.func @from_data(%x: tensor<f32>, %count: tensor<i64>) -> !t {
  %number = tensor.extract %count[] : tensor<i64>
  %n = arith.index_cast %number : i64 to index
  %y = fgraph.broadcast %x [%n] : tensor<f32> -> !t
  return %y : !t
}

// CHECK-LABEL: @never_holds(
// CHECK: scf.if
// CHECK: cf.assert %false, "reshape {{.*}} needs 6 to equal 4"
// CHECK-NEXT: scf.yield
func.func @never_holds(%x: tensor<6xf32>, %flag: i1) -> !t {
  %c4 = arith.constant 4 : index
  %c6 = arith.constant 6 : index
  %y = scf.if %flag -> !t {
    %bad = fgraph.reshape %x [%c4] : tensor<6xf32> -> !t
    scf.yield %bad : !t
  } else {
    %good = fgraph.reshape %x [%c6] : tensor<6xf32> -> !t
    scf.yield %good : !t
  }
  return %y : !t
}
