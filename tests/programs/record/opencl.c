// Work on the first OpenCL device: `opencl [ok|crash|hang|fail|wait]`.
// Every mode first writes a buffer, runs `fill` 25 times and reads the buffer back.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ITEMS 1024
#define CHECK(status) check(status, __LINE__)

static const char *source =
    "kernel void fill(global int *out) { out[get_global_id(0)] += 1; }\n"
    "kernel void scribble(global int *out) {\n"
    // By the time that it faults, the program is waiting for it.
    "  for (volatile int i = 0; i < 100000000 * (get_local_id(0) == 0); i++) {}\n"
    "  out[get_global_id(0)] = 7;\n"
    "}\n"
    "kernel void spin(global volatile int *flag) { while (*flag) {} }\n";

static cl_program program;

static void check(cl_int status, int line) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "line %d: OpenCL error %d\n", line, status);
    exit(2);
  }
}

static cl_int launch(cl_command_queue queue, const char *name, cl_mem memory, size_t group,
                     cl_event *event) {
  cl_int status;
  cl_kernel kernel = clCreateKernel(program, name, &status);
  CHECK(status);
  CHECK(clSetKernelArg(kernel, 0, sizeof memory, memory ? &memory : NULL));
  size_t items = ITEMS;
  status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, event);
  CHECK(clReleaseKernel(kernel));
  return status;
}

int main(int count, char **words) {
  const char *mode = count > 1 ? words[1] : "ok";
  cl_platform_id platform;
  cl_device_id device;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_command_queue second = clCreateCommandQueue(context, device, 0, NULL);
  program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  CHECK(clBuildProgram(program, 1, &device, NULL, NULL, NULL));

  int data[ITEMS] = {0};
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof data, NULL, NULL);
  CHECK(clEnqueueFillBuffer(second, buffer, data, sizeof *data, 0, sizeof data, 0, NULL, NULL));
  CHECK(clFinish(second));
  CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
  cl_event last;
  for (int i = 0; i < 25; i++) CHECK(launch(queue, "fill", buffer, 32, i == 24 ? &last : NULL));
  CHECK(clWaitForEvents(1, &last));
  CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));

  // The event is still the program's. Its times exist only because it is recorded.
  cl_ulong times[2] = {0};
  clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_START, sizeof *times, &times[0], NULL);
  clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof *times, &times[1], NULL);
  CHECK(clReleaseEvent(last));
  printf("{\"value\": %d, \"last_ns\": %lu}\n", data[ITEMS - 1], times[1] - times[0]);
  fflush(stdout);

  if (!strcmp(mode, "crash")) CHECK(launch(queue, "scribble", NULL, 32, NULL));
  if (!strcmp(mode, "hang")) {
    CHECK(launch(queue, "spin", buffer, 32, NULL));
    CHECK(launch(queue, "fill", buffer, 32, NULL));
  }
  // 1000 does not divide the number of items.
  if (!strcmp(mode, "fail")) launch(queue, "scribble", buffer, 1000, NULL);
  if (!strcmp(mode, "wait")) getchar();
  CHECK(clFinish(queue));
  return 0;
}
