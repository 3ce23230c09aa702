"""Reads the inner loops of an AArch64 object. `arm_loops.py OBJECT CPU MNEMONIC [PIPES]`

Prints those with at least 16 of the instruction. With the number of pipes that run it, also says
what share of their turns the longest loop fills in llvm-mca.
"""

import re
import subprocess
import sys

path, cpu, mnemonic, *pipes = sys.argv[1:]
dump = ["llvm-objdump", "-d", "--no-show-raw-insn", f"--mcpu={cpu}", path]
assembly = subprocess.check_output(dump, text=True)


def count(loop):
    return sum(text.split()[0] == mnemonic for text in loop)


loops, block = [], []
for address, text in re.findall(r"^ *([0-9a-f]+): *\t(.*)$", assembly, re.MULTILINE):
    block.append((int(address, 16), text))
    if jump := re.match(r"((?:b|b\.\w+|[ct]bn?z)\t.*?)0x([0-9a-f]+) <", text):
        start = int(jump[2], 16)
        loop = [each for at, each in block[:-1] if at >= start]
        if start >= block[0][0] and count(loop) >= 16:
            loops.append(["top:", *loop, f"{jump[1]}top"])
        block = []

for loop in loops:
    print(*loop, sep="\n")
if pipes:
    loop, iterations = max(loops, key=count), 100
    mca = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={iterations}"]
    report = subprocess.check_output(mca, input="\n".join(loop), text=True)
    cycles = int(re.search(r"Total Cycles: *(\d+)", report)[1])
    print(f"{100 * count(loop) * iterations // (int(pipes[0]) * cycles)}% of the peak")
