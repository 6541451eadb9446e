// `cases NAME` runs one case. Those in PORTABLE hold on any CUDA, so scripts/gpu-check also runs them without Stoker.
#include <cublas_v2.h>
#include <cuda.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "../../examples/gpu/check.h"

#define EXPECT(condition) CHECK(!(condition))
#define DRIVER(name) driver<decltype(name)>(#name)
using Values = std::vector<float>;
const int N = 1000, BYTES = N * sizeof(float);

template <class Function> Function *driver(const char *name) {
  void *function;
  CHECK(cudaGetDriverEntryPointByVersion(name, &function, 13000, cudaEnableDefault));
  return (Function *)function;
}

__constant__ float offset = 3;
struct Large { char bytes[5000]; };

extern "C" __global__ void scale_each(float *values, float factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] *= factor;
}
extern "C" __global__ void add_vectors(const float *a, const float *b, float *sum, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}
extern "C" __global__ void add_offset(float *values, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] += offset;
}
extern "C" __global__ void echo_arguments(char *to, char a, double b, short c, Large d) {
  memcpy(to, &a, 1), memcpy(to + 1, &b, 8), memcpy(to + 9, &c, 2), memcpy(to + 11, &d, sizeof d);
}
extern "C" __global__ void print_number(int number) { printf("the kernel has %d\n", number); }

Values ramp(float factor = 1, float added = 0, size_t n = N) {
  Values values(n);
  for (size_t i = 0; i < n; i++) values[i] = i % 100003 * factor + added;
  return values;
}
float *upload(const Values &values) {
  float *device;
  CHECK(cudaMalloc(&device, values.size() * 4));
  CHECK(cudaMemcpy(device, values.data(), values.size() * 4, cudaMemcpyHostToDevice));
  return device;
}
Values download(const float *device, size_t n = N) {
  Values values(n);
  CHECK(cudaMemcpy(values.data(), device, n * 4, cudaMemcpyDefault));
  return values;
}
cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}
void follow(cudaStream_t later, cudaStream_t earlier) {
  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));
  CHECK(cudaEventRecord(event, earlier));
  CHECK(cudaStreamWaitEvent(later, event));
  CHECK(cudaEventDestroy(event));
}
void scale(float *values, float factor, cudaStream_t stream = 0) { scale_each<<<4, 256, 0, stream>>>(values, factor, N); }

void arguments() {
  char *to, echoed[11 + sizeof(Large)];
  Large large;
  std::iota(large.bytes, large.bytes + sizeof large, 0);
  const double number = -2.5;
  CHECK(cudaMalloc(&to, sizeof echoed));
  echo_arguments<<<1, 1>>>(to, 'x', number, 0x0102, large);
  CHECK(cudaMemcpy(echoed, to, sizeof echoed, cudaMemcpyDeviceToHost));
  EXPECT(echoed[0] == 'x' && !memcmp(echoed + 1, &number, 8) && echoed[9] == 2 && echoed[10] == 1);
  EXPECT(!memcmp(echoed + 11, &large, sizeof large));
  scale_each<<<0, 1>>>(nullptr, 1, 0);
  EXPECT(cudaGetLastError() != cudaSuccess && cudaGetLastError() == cudaSuccess);
}

void copies() {
  for (size_t n : {1, 8191, 262145, 20'000'001}) {
    float *device = upload(ramp(1, n % 7, n));
    EXPECT(download(device, n) == ramp(1, n % 7, n));
    CHECK(cudaFree(device));
  }
  float *a = upload(ramp()), *b = upload(ramp(2)), corner[2][2];
  CHECK(cudaMemcpy2D(corner, 8, a + 1, 40, 8, 2, cudaMemcpyDeviceToHost));
  EXPECT(corner[0][0] == 1 && corner[0][1] == 2 && corner[1][0] == 11 && corner[1][1] == 12);
  CHECK(cudaMemcpy(a, b, BYTES, cudaMemcpyDefault));
  CHECK(cudaMemset(b, 0, BYTES));
  EXPECT(download(a) == ramp(2) && download(b) == ramp(0));
  cudaPointerAttributes attributes;
  CHECK(cudaPointerGetAttributes(&attributes, a + 5));
  EXPECT(attributes.type == cudaMemoryTypeDevice && cudaFree(a + 1) == cudaErrorInvalidValue);
}

void pinned() {
  const int many = 3000;
  float *host, *device = upload(ramp()), *pooled;
  cudaStream_t stream = new_stream();
  cudaEvent_t event;
  CHECK(cudaMallocHost(&host, many * BYTES));
  CHECK(cudaEventCreate(&event));
  for (int i = 0; i < many; i++) {
    scale(device, -1, stream);
    CHECK(cudaMemcpyAsync(host + i * N, device, BYTES, cudaMemcpyDeviceToHost, stream));
  }
  CHECK(cudaEventRecord(event, stream));
  while (cudaEventQuery(event) == cudaErrorNotReady) continue;
  for (int i = 0; i < many; i++) EXPECT(Values(host + i * N, host + i * N + N) == ramp(i % 2 ? 1 : -1));
  // Down and up again through one buffer, with no wait between.
  CHECK(cudaMallocAsync(&pooled, BYTES, stream));
  scale(device, 7, stream);
  CHECK(cudaMemcpyAsync(host, device, BYTES, cudaMemcpyDeviceToHost, stream));
  CHECK(cudaMemcpyAsync(pooled, host, BYTES, cudaMemcpyHostToDevice, stream));
  CHECK(cudaMemcpyAsync(host + N, pooled, BYTES, cudaMemcpyDeviceToHost, stream));
  CHECK(cudaFreeAsync(pooled, stream));
  CHECK(cudaStreamSynchronize(stream));
  EXPECT(Values(host + N, host + 2 * N) == ramp(7));
  CHECK(cudaFreeHost(host));
}

void streams() {
  float *a = upload(ramp()), *b = upload(ramp()), milliseconds;
  cudaStream_t first = new_stream(), second = new_stream(), blocking = new_stream(cudaStreamDefault);
  cudaEvent_t start, end;
  CHECK(cudaEventCreate(&start) || cudaEventCreate(&end) || cudaEventRecord(start, first));
  scale(a, 2, first);
  scale(b, 3, second);
  follow(blocking, first), follow(blocking, second);
  add_vectors<<<4, 256, 0, blocking>>>(a, b, a, N);
  CHECK(cudaEventRecord(end, blocking));
  EXPECT(download(a) == ramp(5));
  CHECK(cudaEventSynchronize(end) || cudaEventElapsedTime(&milliseconds, start, end) || cudaStreamQuery(first));
  EXPECT(milliseconds > 0);
}

void variables() {
  float *values = upload(ramp()), given = 10, read;
  add_offset<<<4, 256>>>(values, N);
  CHECK(cudaMemcpyToSymbol(offset, &given, 4));
  add_offset<<<4, 256>>>(values, N);
  CHECK(cudaMemcpyFromSymbol(&read, offset, 4));
  EXPECT(download(values) == ramp(1, 13) && read == 10);
  CHECK(cudaDeviceReset());
  values = upload(ramp());
  add_offset<<<4, 256>>>(values, N);
  EXPECT(download(values) == ramp(1, 3));
}

void printing() {
  cudaStream_t stream = new_stream();
  std::puts("before");
  print_number<<<1, 1>>>(1);
  CHECK(cudaDeviceSynchronize());
  print_number<<<1, 1, 0, stream>>>(2);
  CHECK(cudaStreamSynchronize(stream));
  std::puts("after");
}

// TF32 would round each value to 1. The variable is set after CUDA has started, as scripts do.
void precision() {
  const int n = 256;
  const float one = 1, zero = 0;
  float *a = upload(ramp(0, 1 + 1. / 4096, n * n)), *product = upload(ramp(0, 0, n * n));
  cublasHandle_t blas;
  setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
  CHECK(cublasCreate(&blas) || cublasSetMathMode(blas, CUBLAS_TF32_TENSOR_OP_MATH));
  CHECK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, a, n, &zero, product, n));
  std::printf("%a\n", download(product, 1)[0]);
}

void graphs() {
  float *host, *a = upload(ramp(0)), *b = upload(ramp());
  cudaStream_t stream = new_stream(), side = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaMallocHost(&host, 2 * BYTES));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  follow(side, stream);
  CHECK(cudaMemcpyAsync(a, host, BYTES, cudaMemcpyHostToDevice, stream));
  scale(b, 2, side);
  follow(stream, side);
  add_vectors<<<4, 256, 0, stream>>>(a, b, a, N);
  CHECK(cudaMemcpyAsync(host + N, a, BYTES, cudaMemcpyDeviceToHost, stream));
  CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&exec, graph));
  for (int round : {1, 2}) {
    memcpy(host, ramp(0, round).data(), BYTES);
    CHECK(cudaGraphLaunch(exec, stream) || cudaStreamSynchronize(stream));
    EXPECT(Values(host + N, host + 2 * N) == ramp(2 * round, round));
  }
  CHECK(cudaGraphExecDestroy(exec) || cudaGraphDestroy(graph));
}

void nodes() {
  float *a = upload(ramp()), *b = upload(ramp()), *c = upload(ramp()), factor = 5;
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  scale(a, 2, stream);
  CHECK(cudaMemcpyAsync(c, a, BYTES, cudaMemcpyDeviceToDevice, stream) || cudaMemsetAsync(a, 0, BYTES, stream));
  CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&exec, graph));
  cudaGraphNode_t found[3], added;
  size_t count = 3;
  std::map<cudaGraphNodeType, cudaGraphNode_t> nodes;
  CHECK(cudaGraphGetNodes(graph, found, &count));
  for (cudaGraphNode_t node : found) {
    cudaGraphNodeType type;
    CHECK(cudaGraphNodeGetType(node, &type));
    nodes[type] = node;
  }
  cudaKernelNodeParams kernel;
  cudaMemsetParams fill;
  CHECK(cudaGraphKernelNodeGetParams(nodes[cudaGraphNodeTypeKernel], &kernel));
  CHECK(cudaGraphMemsetNodeGetParams(nodes[cudaGraphNodeTypeMemset], &fill));
  EXPECT(kernel.func == (void *)scale_each && kernel.gridDim.x == 4 && *(float **)kernel.kernelParams[0] == a && fill.dst == a);
  void *changed[] = {&b, &factor, kernel.kernelParams[2]};
  kernel.kernelParams = changed, fill.dst = b;
  CHECK(cudaGraphExecKernelNodeSetParams(exec, nodes[cudaGraphNodeTypeKernel], &kernel));
  CHECK(cudaGraphExecMemcpyNodeSetParams1D(exec, nodes[cudaGraphNodeTypeMemcpy], c, b, BYTES, cudaMemcpyDeviceToDevice));
  CHECK(cudaGraphExecMemsetNodeSetParams(exec, nodes[cudaGraphNodeTypeMemset], &fill));
  CHECK(cudaGraphLaunch(exec, stream) || cudaStreamSynchronize(stream));
  EXPECT(download(a) == ramp() && download(b) == ramp(0) && download(c) == ramp(5));

  changed[0] = &c;
  CHECK(cudaGraphAddKernelNode(&added, graph, &nodes[cudaGraphNodeTypeMemset], 1, &kernel));
  CHECK(cudaGraphInstantiate(&exec, graph) || cudaGraphLaunch(exec, stream) || cudaStreamSynchronize(stream));
  EXPECT(download(c) == ramp(10));
}

void modules() {
  struct { float *values; float factor; int n; } packed = {upload(ramp()), 4, N};
  size_t size = sizeof packed;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  CUmodule module;
  CUfunction function;
  CHECK(DRIVER(cuModuleLoad)(&module, "cases.fatbin"));
  EXPECT(DRIVER(cuModuleGetFunction)(&function, module, "missing") == CUDA_ERROR_NOT_FOUND);
  CHECK(DRIVER(cuModuleGetFunction)(&function, module, "scale_each"));
  CHECK(DRIVER(cuLaunchKernel)(function, 4, 1, 1, 256, 1, 1, 0, 0, nullptr, extra));
  EXPECT(download(packed.values) == ramp(4));
  CHECK(DRIVER(cuModuleUnload)(module));
}

void scalars() {
  cublasHandle_t blas;
  float *x = upload({1, 2, 3}), *result = upload({0}), dot = 0;
  CHECK(cublasCreate(&blas) || cublasSdot(blas, 3, x, 1, x, 1, &dot));
  CHECK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE) || cublasSdot(blas, 2, x, 1, x, 1, result));
  CHECK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, x + 1, x + 2, 1, x + 2, 1, x + 1, result, 1));
  EXPECT(dot == 14 && download(result, 1)[0] == 2 * 9 + 2 * 5);
}

// Each thread has a current device of its own.
void threads() {
  int devices;
  CHECK(cudaGetDeviceCount(&devices));
  std::vector<std::thread> all;
  for (int index = 0; index < 6; index++)
    all.emplace_back([=] {
      CHECK(cudaSetDevice(index % devices));
      float *values = upload(ramp(index));
      cudaPointerAttributes attributes;
      CHECK(cudaPointerGetAttributes(&attributes, values));
      EXPECT(attributes.device == index % devices);
      for (int round = 0; round < 50; round++) {
        scale(values, -1);
        EXPECT(download(values) == ramp(round % 2 ? index : -index));
      }
    });
  for (auto &thread : all) thread.join();
  EXPECT(cudaSetDevice(devices) == cudaErrorInvalidDevice);
}

void forks() {
  auto in_child = [](int expected) {
    int ending;
    void *memory;
    if (fork() == 0) _exit(cudaMalloc(&memory, 1) != expected);
    EXPECT(wait(&ending) > 0 && ending == 0);
  };
  in_child(cudaSuccess);
  float *values = upload(ramp());
  in_child(cudaErrorInitializationError);
  EXPECT(download(values) == ramp());
}

void deferred() {
  float *values = upload(ramp());
  scale_each<<<1, 2000>>>(values, 2, N);
  EXPECT(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaErrorInvalidValue);
  EXPECT(download(values) == ramp());
}

void fault() {
  float *values = upload(ramp()), host[N];
  scale(values + 1, 2);
  EXPECT(cudaMemcpy(host, values, BYTES, cudaMemcpyDeviceToHost) == cudaErrorIllegalAddress);
}

void not_carried() {
  void *memory;
  for (int round = 0; round < 3; round++) EXPECT(cudaMallocManaged(&memory, 1) == cudaErrorNotSupported);
  EXPECT(cudaGetLastError() == cudaErrorNotSupported && cublasSswap(0, 0, 0, 1, 0, 1) == CUBLAS_STATUS_NOT_SUPPORTED);
}

// The host has memory of its own at a device's address.
void collision() {
  float *device = upload(ramp()), *other = upload(ramp(0));
  EXPECT(cudaMemcpy(other, device, BYTES, cudaMemcpyHostToDevice) == cudaSuccess && download(other) == ramp());
  EXPECT(mmap(device, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == device);
  memcpy(device, ramp(2).data(), BYTES);
  EXPECT(cudaMemcpy(other, device, BYTES, cudaMemcpyHostToDevice) == cudaSuccess && download(other) == ramp(2));
  CHECK(cudaMemcpy(device, device, BYTES, cudaMemcpyDeviceToHost));
  EXPECT(Values(device, device + N) == ramp() && cudaMemcpy(other, device, BYTES, cudaMemcpyDefault) == cudaErrorNotSupported);
}

void quota() {
  void *first, *second;
  size_t free, total;
  CHECK(cudaMalloc(&first, 40 << 20) || cudaMemGetInfo(&free, &total));
  EXPECT(free == 24 << 20 && total == 64 << 20 && cudaMalloc(&second, 40 << 20) == cudaErrorMemoryAllocation);
  CHECK(cudaFree(first) || cudaMalloc(&second, 40 << 20));
}

// Works until that fails, and prints the error.
void hold() {
  float *values = upload(ramp()), host[N];
  std::puts("ready"), std::fflush(stdout);
  for (float sign = -1;; sign = -sign, usleep(1000)) {
    scale(values, -1);
    if (cudaError_t error = cudaMemcpy(host, values, BYTES, cudaMemcpyDeviceToHost)) return (void)std::puts(cudaGetErrorName(error));
    EXPECT(Values(host, host + N) == ramp(sign));
  }
}

int main(int count, char **words) {
#define CASE(name) {#name, name}
  const std::map<std::string, void (*)()>
      PORTABLE = {CASE(arguments), CASE(copies),  CASE(pinned),  CASE(streams), CASE(variables), CASE(graphs),
                  CASE(nodes),     CASE(modules), CASE(scalars), CASE(threads), CASE(forks),     CASE(printing),
                  CASE(precision)},
      REMOTE = {CASE(deferred), CASE(fault), CASE(not_carried), CASE(collision), CASE(quota), CASE(hold)};
  if (count == 1)
    for (auto &[name, _] : PORTABLE) std::puts(name.c_str());
  else
    (PORTABLE.count(words[1]) ? PORTABLE : REMOTE).at(words[1])();
}
