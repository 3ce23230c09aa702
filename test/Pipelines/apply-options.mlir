// RUN: fuse-opt %s --fuse-apply-options='threads=3 disable=gelu,epilogue' | FileCheck %s
// RUN: fuse-opt %s --fuse-apply-options | FileCheck %s --check-prefix=KEPT
// RUN: not fuse-opt %s --fuse-apply-options=disable=magic 2>&1 | FileCheck %s --check-prefix=FAMILY
// RUN: not fuse-opt %s --fuse-apply-options=cpu=abacus 2>&1 | FileCheck %s --check-prefix=CPU

// CHECK: threads = 3
// KEPT: threads = 2
// FAMILY: cannot disable 'magic': the families of rules are {{.*}}layer_norm
// CPU: error: {{.*}}abacus
module attributes {fuse.threads = 2} {}
