// A tool of the wheel, whose code is in libFuse.so. See FuseWheel.cmake.

int FUSE_TOOL_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return FUSE_TOOL_MAIN(argc, argv); }
