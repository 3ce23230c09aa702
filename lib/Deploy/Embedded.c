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
EMBED(fuseRuntimeHeader, FUSE_RUNTIME_HEADERS "/Runtime.h");
EMBED(fuseCarryHeader, FUSE_RUNTIME_HEADERS "/Carry.h");
EMBED(fuseDeployedHeader, FUSE_RUNTIME_HEADERS "/Deployed.h");
EMBED(fuseRuntimeArchive, FUSE_RUNTIME_ARCHIVE);
