"""The CUDA and OpenCL runtimes, and the interface through which algorithms see both."""
