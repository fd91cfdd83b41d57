// Prints the ns that one NVTX range or one OpenCL call takes: `device_calls WHAT COUNT`.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static cl_kernel kernel;
static int failed;

static void range(void) {
  nvtxRangePushA("forward pass");
  nvtxRangePop();
}

static void query(void) {
  cl_uint count;
  failed |= clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
}

static void argument(void) {
  int value = 1;
  failed |= clSetKernelArg(kernel, 0, sizeof value, &value);
}

static void start_opencl(void) {
  cl_platform_id platform;
  cl_device_id device;
  const char *source = "kernel void scale_by(int factor) {}";
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, NULL, NULL, NULL);
  kernel = clCreateKernel(program, "scale_by", NULL);
}

// Uses the thread's CPU time, user and kernel, so that a busy machine has little effect.
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **words) {
  if (count != 3) return 2;
  void (*once)(void) = !strcmp(words[1], "clGetKernelInfo")  ? query
                       : !strcmp(words[1], "clSetKernelArg") ? argument
                                                             : range;
  if (once != range) start_opencl();
  once();
  long calls = atol(words[2]);
  double start = now();
  for (long i = 0; i < calls; i++) once();
  printf("%f\n", (now() - start) / calls);
  return failed != 0;
}
