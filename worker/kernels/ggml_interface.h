// The parts of ggml that the kernels use, as the llama.cpp in llama-cpp-python 0.3.38 has them.
//
// They are declared here so that the package builds before llama.cpp is installed. The symbols are found when the
// library is loaded, and `nightmill_mismatch` then checks the numbers and layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ggml {

enum class Type : int {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ5_0 = 6,
  kQ8_0 = 8,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIq4_NL = 20,
  kIq4_XS = 23,
  kI32 = 26,
  kI64 = 27,
  kMxfp4 = 39
};

enum class Op : int {
  kNone = 0,
  kAdd = 2,
  kAddId = 3,
  kMul = 6,
  kRmsNorm = 24,
  kMulMat = 28,
  kMulMatId = 29,
  kScale = 31,
  kReshape = 35,
  kView = 36,
  kPermute = 37,
  kTranspose = 38,
  kGetRows = 39,
  kSetRows = 41,
  kRope = 45,
  kFlashAttention = 71,
  kGlu = 98,
};

enum class Glu : int { kGeglu = 1, kSwiglu = 2, kSwigluOai = 3 };
enum class Status : int { kAllocFailed = -2, kFailed = -1, kSuccess = 0 };

constexpr int32_t kOutputFlag = 2, kComputeFlag = 16;
constexpr int kCpuDevice = 0, kLogError = 4, kAllThreads = -1;

struct Tensor {
  Type type;
  void* buffer;
  int64_t ne[4];  // elements along each axis
  size_t nb[4];   // and the bytes from one to the next
  Op op;
  int32_t op_params[16];
  int32_t flags;
  Tensor* src[10];
  Tensor* view_src;
  size_t view_offs;
  void* data;
  char name[64];
  void* extra;
  char padding[8];

  template <class T>
  T* row(int64_t i1, int64_t i2 = 0, int64_t i3 = 0) const {
    return reinterpret_cast<T*>(static_cast<char*>(data) + i1 * nb[1] + i2 * nb[2] + i3 * nb[3]);
  }
  // Rows are numbered through axes 1 to 3.
  template <class T>
  T* nth_row(int64_t number) const {
    return row<T>(number % ne[1], number / ne[1] % ne[2], number / (ne[1] * ne[2]));
  }
  int64_t rows() const { return ne[1] * ne[2] * ne[3]; }
  bool has_float_rows() const { return type == Type::kF32 && nb[0] == sizeof(float); }
  // The tensor that owns the memory.
  const Tensor* owner() const { return view_src ? view_src : this; }
  // Whether the node computes nothing, and only names memory.
  bool is_view() const {
    return op == Op::kNone || op == Op::kReshape || op == Op::kView || op == Op::kPermute || op == Op::kTranspose;
  }
  float float_param(int number) const {
    float value;
    std::memcpy(&value, &op_params[number], sizeof value);
    return value;
  }
};

struct Context;
struct Graph;
struct Device;

// Here and in Device, `unused` stands for functions that the kernels neither call nor replace.
struct Backend {
  const void* guid;
  void* unused_name;
  void (*free)(Backend*);
  void* unused_before_compute[10];
  Status (*graph_compute)(Backend*, Graph*);
  void* unused_events[2];
  void (*graph_optimize)(Backend*, Graph*, void* parameters);
  Device* device;
  void* context;
};

struct Device {
  void* unused_properties[5];
  Backend* (*init_backend)(Device*, const char* parameters);
  void* unused_buffers[3];
  bool (*supports_op)(Device*, const Tensor*);
};

struct InitParams {
  size_t mem_size;
  void* mem_buffer;
  bool no_alloc;
};

using CustomOp = void (*)(Tensor* node, int thread, int threads, void* user_data);

#pragma GCC visibility push(default)
extern "C" {
const char* ggml_version();
const char* ggml_op_name(Op);
const char* ggml_glu_op_name(Glu);
const char* ggml_type_name(Type);
const char* ggml_get_name(const Tensor*);
size_t ggml_type_size(Type);
bool ggml_is_contiguous(const Tensor*);
bool ggml_is_empty(const Tensor*);
void ggml_log_internal(int level, const char* format, ...);

Context* ggml_init(InitParams);
void ggml_free(Context*);
size_t ggml_tensor_overhead();
size_t ggml_graph_overhead_custom(size_t nodes, bool gradients);
Graph* ggml_new_graph_custom(Context*, size_t nodes, bool gradients);
void ggml_graph_add_node(Graph*, Tensor*);
int ggml_graph_n_nodes(Graph*);
Tensor** ggml_graph_nodes(Graph*);
Tensor* ggml_custom_4d(Context*, Type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3, Tensor** sources,
                       int source_count, CustomOp, int threads, void* user_data);

size_t ggml_backend_dev_count();
Device* ggml_backend_dev_by_type(int type);
Backend* ggml_backend_dev_init(Device*, const char* parameters);
void ggml_backend_free(Backend*);
bool ggml_backend_buffer_is_host(void* buffer);
}
#pragma GCC visibility pop

}  // namespace ggml
