// Defines what Embedded.h declares. CMake gives the paths.

#define EMBED(name, path)                                                      \
  __asm__(".pushsection .rodata\n"                                             \
          "1: .incbin \"" path "\"\n"                                          \
          "2: .popsection\n"                                                   \
          ".pushsection .data.rel.ro, \"aw\"\n"                                \
          ".balign 8\n"                                                        \
          ".globl " #name "\n"                                                 \
          ".hidden " #name "\n" #name ": .quad 1b, 2b - 1b\n"                  \
          ".popsection\n")

EMBED(fuseHeaderTemplate, FUSE_TEMPLATES "/header.mustache");
EMBED(fuseSourceTemplate, FUSE_TEMPLATES "/source.mustache");
EMBED(fuseExportsTemplate, FUSE_TEMPLATES "/exports.mustache");
EMBED(fuseRuntimeArchive, FUSE_RUNTIME_ARCHIVE);

#define FILE(name, path) ".asciz \"" name "\"\n.incbin \"" path "\"\n.byte 0\n"
__asm__(".pushsection .rodata\n"
        ".globl fuseRuntimeFiles\n"
        ".hidden fuseRuntimeFiles\n"
        "fuseRuntimeFiles:\n"
#include "RuntimeFiles.inc"
        ".byte 0\n"
        ".popsection\n");
