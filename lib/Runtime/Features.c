// Asks CPUID, or on Arm the kernel, for the extensions that LLVM may select.
// The C compiler's __builtin_cpu_supports knows only as many as its own age
// allows.

#include "Fuse/Runtime/Features.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

enum { Eax, Ebx, Ecx, Edx };
/// The bits of XCR0 by which the system promises to save a set of registers.
enum { Sse = 0, Avx = 0x6, Avx512 = 0xe6, Apx = 1 << 19 };

typedef struct Feature {
  /// LLVM's.
  const char *name;
  uint32_t leaf, subleaf;
  int reg;
  uint32_t mask, savedRegisters;
} Feature;

/// By leaf, since a hypervisor makes each question slow.
static const Feature kFeatures[] = {
    {"sse3", 1, 0, Ecx, 1U << 0, Sse},
    {"pclmul", 1, 0, Ecx, 1U << 1, Sse},
    {"ssse3", 1, 0, Ecx, 1U << 9, Sse},
    {"fma", 1, 0, Ecx, 1U << 12, Avx},
    {"sse4.1", 1, 0, Ecx, 1U << 19, Sse},
    {"sse4.2", 1, 0, Ecx, 1U << 20, Sse},
    {"movbe", 1, 0, Ecx, 1U << 22, Sse},
    {"popcnt", 1, 0, Ecx, 1U << 23, Sse},
    {"avx", 1, 0, Ecx, 1U << 28, Avx},
    {"f16c", 1, 0, Ecx, 1U << 29, Avx},
    {"bmi", 7, 0, Ebx, 1U << 3, Sse},
    {"avx2", 7, 0, Ebx, 1U << 5, Avx},
    {"bmi2", 7, 0, Ebx, 1U << 8, Sse},
    {"avx512f", 7, 0, Ebx, 1U << 16, Avx512},
    {"avx512dq", 7, 0, Ebx, 1U << 17, Avx512},
    {"avx512ifma", 7, 0, Ebx, 1U << 21, Avx512},
    {"avx512cd", 7, 0, Ebx, 1U << 28, Avx512},
    {"avx512bw", 7, 0, Ebx, 1U << 30, Avx512},
    {"avx512vl", 7, 0, Ebx, 1U << 31, Avx512},
    {"avx512vbmi", 7, 0, Ecx, 1U << 1, Avx512},
    {"avx512vbmi2", 7, 0, Ecx, 1U << 6, Avx512},
    {"gfni", 7, 0, Ecx, 1U << 8, Sse},
    {"vpclmulqdq", 7, 0, Ecx, 1U << 10, Avx},
    {"avx512vnni", 7, 0, Ecx, 1U << 11, Avx512},
    {"avx512bitalg", 7, 0, Ecx, 1U << 12, Avx512},
    {"avx512vpopcntdq", 7, 0, Ecx, 1U << 14, Avx512},
    {"avx512fp16", 7, 0, Edx, 1U << 23, Avx512},
    {"avxvnni", 7, 1, Eax, 1U << 4, Avx},
    {"avx512bf16", 7, 1, Eax, 1U << 5, Avx512},
    {"avxifma", 7, 1, Eax, 1U << 23, Avx},
    {"avxvnniint8", 7, 1, Edx, 1U << 4, Avx},
    {"avxneconvert", 7, 1, Edx, 1U << 5, Avx},
    {"avxvnniint16", 7, 1, Edx, 1U << 10, Avx},
    {"avx10.1", 7, 1, Edx, 1U << 19, Avx512},
    // The other parts of APX come with these registers.
    {"egpr", 7, 1, Edx, 1U << 21, Apx},
    // The low byte is a version, which must be 2 or more.
    {"avx10.2", 0x24, 0, Ebx, 0xfe, Avx512},
    {"sahf", 0x80000001, 0, Ecx, 1U << 0, Sse},
    {"lzcnt", 0x80000001, 0, Ecx, 1U << 5, Sse},
    {"sse4a", 0x80000001, 0, Ecx, 1U << 6, Sse},
    {"xop", 0x80000001, 0, Ecx, 1U << 11, Avx},
    {"fma4", 0x80000001, 0, Ecx, 1U << 16, Avx},
    {"tbm", 0x80000001, 0, Ecx, 1U << 21, Sse},
};

typedef struct Answer {
  uint32_t leaf, subleaf, regs[4];
} Answer;

/// All zeros for a leaf that this CPU does not have.
static Answer ask(uint32_t leaf, uint32_t subleaf) {
  Answer answer = {leaf, subleaf, {0}};
  __get_cpuid_count(leaf, subleaf, &answer.regs[Eax], &answer.regs[Ebx],
                    &answer.regs[Ecx], &answer.regs[Edx]);
  return answer;
}

static uint32_t readSavedRegisters(void) {
  uint32_t low = 0;
  if (ask(1, 0).regs[Ecx] & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

typedef struct Probe {
  uint32_t saved;
  Answer latest;
} Probe;

static Probe startProbe(void) { return (Probe){.saved = readSavedRegisters()}; }

static bool isPresent(Probe *probe, const Feature *feature) {
  Answer *answer = &probe->latest;
  if (answer->leaf != feature->leaf || answer->subleaf != feature->subleaf)
    *answer = ask(feature->leaf, feature->subleaf);
  return (answer->regs[feature->reg] & feature->mask) &&
         !(feature->savedRegisters & ~probe->saved);
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

enum { Hwcap, Hwcap2 };

typedef struct Feature {
  /// LLVM's.
  const char *name;
  /// Numbers, since the C library's headers may be older than the extension.
  int word, bit;
} Feature;

static const Feature kFeatures[] = {
    {"fp-armv8", Hwcap, 0},   {"neon", Hwcap, 1},
    {"lse", Hwcap, 8},        {"fullfp16", Hwcap, 10},
    {"rdm", Hwcap, 12},       {"complxnum", Hwcap, 14},
    {"sha3", Hwcap, 17},      {"dotprod", Hwcap, 20},
    {"sve", Hwcap, 22},       {"fp16fml", Hwcap, 23},
    {"sve2", Hwcap2, 1},      {"fptoint", Hwcap2, 8},
    {"i8mm", Hwcap2, 13},     {"bf16", Hwcap2, 14},
    {"cssc", Hwcap2, 34},     {"sve2p1", Hwcap2, 36},
    {"mops", Hwcap2, 43},     {"sve-b16b16", Hwcap2, 45},
    {"faminmax", Hwcap2, 50},
};

typedef struct Probe {
  uint64_t words[2];
} Probe;

static Probe startProbe(void) {
  return (Probe){{getauxval(AT_HWCAP), getauxval(AT_HWCAP2)}};
}

static bool isPresent(Probe *probe, const Feature *feature) {
  return probe->words[feature->word] >> feature->bit & 1;
}
#endif

#if defined(__x86_64__) || defined(__aarch64__)
static bool isListed(const char *features, const char *name) {
  size_t length = strlen(name);
  for (const char *plus = strchr(features, '+'); plus;
       plus = strchr(plus + 1, '+'))
    if (strcspn(plus + 1, ",") == length && !strncmp(plus + 1, name, length))
      return true;
  return false;
}

const char *fuseCheckCpu(const char *cpu, const char *features) {
  // Room for every name.
  static _Thread_local char message[1024];
  int used = snprintf(
      message, sizeof message,
      "code for the cpu '%.64s' cannot run on this one, which lacks", cpu);
  Probe probe = startProbe();
  bool lacks = false;
  for (size_t i = 0; i < sizeof kFeatures / sizeof *kFeatures; ++i) {
    const Feature *feature = &kFeatures[i];
    if (!isListed(features, feature->name) || isPresent(&probe, feature))
      continue;
    used += snprintf(message + used, sizeof message - used, "%s %s",
                     lacks ? "," : "", feature->name);
    lacks = true;
  }
  return lacks ? message : NULL;
}

#else
const char *fuseCheckCpu(const char *cpu, const char *features) {
  (void)cpu, (void)features;
  return NULL;
}
#endif
