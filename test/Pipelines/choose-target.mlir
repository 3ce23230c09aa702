// REQUIRES: x86
// RUN: fuse-opt %s --fuse-choose-target=cpu=x86-64-v2 -o %t
// RUN: FileCheck %s < %t

// `native` keeps the CPU that a module names, and a name replaces it.
// RUN: fuse-opt %t --fuse-choose-target | FileCheck %s
// RUN: fuse-opt %t --fuse-choose-target=cpu=znver4 | FileCheck %s --check-prefix=OTHER
// RUN: not fuse-opt %s --fuse-choose-target=cpu=abacus 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// A target brings its baseline, and stays when only the CPU is named.
// RUN: fuse-opt %t --fuse-choose-target=target=aarch64-linux-gnu | FileCheck %s --check-prefix=BASELINE
// RUN: fuse-opt %t --fuse-choose-target=target=aarch64-linux-gnu --fuse-choose-target=cpu=neoverse-n1 \
// RUN:   | FileCheck %s --check-prefix=ARM

// BASELINE: cpu = "generic", triple = "aarch64-unknown-linux-gnu"
// ARM: cpu = "neoverse-n1", triple = "aarch64-unknown-linux-gnu"
// CHECK: module attributes {{.*}}"x86-64-v2"
// OTHER: module attributes {{.*}}"znver4"
// UNKNOWN: error: {{.*}}abacus
module {}
