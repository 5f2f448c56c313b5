// The way into llama.cpp, and the functions that worker/engine/kernels.py calls.
//
// While a hook is open, two functions of ggml's CPU device are ours. A context made meanwhile gets a backend that plans
// each graph and hands the schedule to the ordinary one. Once the hook is closed, nothing is left but those backends.
#include <exception>
#include <mutex>

#include "formats.h"
#include "planner.h"
#include "strips.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace nightmill {
namespace {

using ggml::Tensor;

enum class Use : int { kOther, kLookUp, kDense, kExperts };
// Called for each use of quantized weights in a graph.
using OnUse = void (*)(const char* name, ggml::Type type, const int64_t* shape, Use use);

struct Hook {
  Names packed;
  int threads;
  OnUse on_use;
  ggml::Device original;
};

std::mutex hook_mutex;  // held while a hook is open
Hook hook;
Schedule::OnTime on_time = nullptr;

// A copy of the ordinary backend, so that llama.cpp can go on setting its threads and its abort callback.
struct PlanningBackend : ggml::Backend {
  ggml::Backend* ordinary;
  Planner planner;
  int threads;
  OnUse on_use;
};

ggml::Device* cpu_device() { return ggml::ggml_backend_dev_by_type(ggml::kCpuDevice); }

Nodes nodes_of(ggml::Graph* graph) { return Nodes(ggml::ggml_graph_nodes(graph), ggml::ggml_graph_n_nodes(graph)); }

ggml::Status compute_graph(ggml::Backend* backend, ggml::Graph* graph) {
  PlanningBackend& self = *static_cast<PlanningBackend*>(backend);
  try {
    Schedule schedule(self.threads);
    self.planner.plan(nodes_of(graph), schedule);
    return on_time ? schedule.run_timed(self.ordinary, on_time) : schedule.run(self.ordinary);
  } catch (const std::exception& error) {
    ggml::ggml_log_internal(ggml::kLogError, "%s: %s\n", __func__, error.what());
    return ggml::Status::kFailed;
  }
}

Use use_of(const Tensor& node, int source) {
  if (!can_read_packed(node, source)) return Use::kOther;
  return node.op == ggml::Op::kGetRows ? Use::kLookUp : node.op == ggml::Op::kMulMat ? Use::kDense : Use::kExperts;
}

// llama.cpp shows its graphs here as it makes a context, before any weight is needed.
void report_uses(ggml::Backend* backend, ggml::Graph* graph, void*) {
  for (const Tensor* node : nodes_of(graph)) {
    for (int source = 0; source < std::ssize(node->src); source++) {
      const Tensor* read = node->src[source];
      if (read && is_quantized_weights(*read))
        static_cast<PlanningBackend*>(backend)->on_use(read->name, read->type, read->ne, use_of(*node, source));
    }
  }
}

void free_backend(ggml::Backend* backend) {
  const std::unique_ptr<PlanningBackend> self(static_cast<PlanningBackend*>(backend));
  ggml::ggml_backend_free(self->ordinary);
}

ggml::Backend* init_backend(ggml::Device* device, const char* parameters) {
  ggml::Backend* ordinary = hook.original.init_backend(device, parameters);
  if (!ordinary) return nullptr;
  auto* backend = new PlanningBackend{*ordinary, ordinary, Planner(hook.packed), hook.threads, hook.on_use};
  backend->free = free_backend;
  backend->graph_compute = compute_graph;
  if (hook.on_use) backend->graph_optimize = report_uses;
  return backend;
}

// llama.cpp's own layouts, such as that of AMX, are in buffers that are not the host's. Packed weights stay out of
// them.
bool supports_op(ggml::Device* device, const Tensor* node) {
  const Tensor* weights = node->src[0];
  const bool is_packed = weights && weights->buffer && hook.packed.contains(std::string_view(weights->name));
  return (!is_packed || ggml::ggml_backend_buffer_is_host(weights->buffer)) && hook.original.supports_op(device, node);
}

bool has_our_numbers() {
  using ggml::Op;
  using ggml::Type;
  constexpr std::pair<Op, std::string_view> kOps[] = {{Op::kNone, "NONE"},
                                                      {Op::kAdd, "ADD"},
                                                      {Op::kAddId, "ADD_ID"},
                                                      {Op::kMul, "MUL"},
                                                      {Op::kRmsNorm, "RMS_NORM"},
                                                      {Op::kMulMat, "MUL_MAT"},
                                                      {Op::kMulMatId, "MUL_MAT_ID"},
                                                      {Op::kScale, "SCALE"},
                                                      {Op::kReshape, "RESHAPE"},
                                                      {Op::kView, "VIEW"},
                                                      {Op::kPermute, "PERMUTE"},
                                                      {Op::kTranspose, "TRANSPOSE"},
                                                      {Op::kGetRows, "GET_ROWS"},
                                                      {Op::kSetRows, "SET_ROWS"},
                                                      {Op::kRope, "ROPE"},
                                                      {Op::kFlashAttention, "FLASH_ATTN_EXT"},
                                                      {Op::kGlu, "GLU"}};
  constexpr std::pair<Type, std::string_view> kTypes[] = {
      {Type::kF32, "f32"},      {Type::kF16, "f16"},   {Type::kQ8_0, "q8_0"}, {Type::kQ4_K, "q4_K"},
      {Type::kQ5_K, "q5_K"},    {Type::kQ6_K, "q6_K"}, {Type::kI32, "i32"},   {Type::kI64, "i64"},
      {Type::kMxfp4, "mxfp4"},  {Type::kQ4_0, "q4_0"}, {Type::kQ5_0, "q5_0"}, {Type::kIq4_NL, "iq4_nl"},
      {Type::kIq4_XS, "iq4_xs"}};
  bool matches = std::string_view("GEGLU") == ggml::ggml_glu_op_name(ggml::Glu::kGeglu) &&
                 std::string_view("SWIGLU") == ggml::ggml_glu_op_name(ggml::Glu::kSwiglu) &&
                 std::string_view("SWIGLU_OAI") == ggml::ggml_glu_op_name(ggml::Glu::kSwigluOai);
  for (const auto& [op, name] : kOps) matches = matches && name == ggml::ggml_op_name(op);
  for (const auto& [type, name] : kTypes) {
    matches = matches && name == ggml::ggml_type_name(type);
    with_format(type,
                [&, type = type](auto format) { matches = matches && ggml::ggml_type_size(type) == format.kBytes; });
  }
  return matches;
}

bool has_our_layouts() {
  constexpr size_t kObjectHeaderBytes = 32;
  const Tensor tensor = {};
  ggml::Backend* backend = ggml::ggml_backend_dev_init(cpu_device(), nullptr);
  const bool matches = ggml::ggml_tensor_overhead() == kObjectHeaderBytes + sizeof(Tensor) &&
                       ggml::ggml_get_name(&tensor) == tensor.name && backend->graph_compute &&
                       !backend->graph_optimize && backend->device == cpu_device();
  ggml::ggml_backend_free(backend);
  return matches;
}

}  // namespace

// Returns how this ggml differs from the one that the kernels were made for, or null if it does not.
EXPORTED const char* nightmill_mismatch() {
  if (std::string_view("1.0.0") != ggml::ggml_version()) return "its ggml has another version";
  if (!has_our_numbers()) return "it numbers its operations or types differently";
  // Another backend would be given nodes whose weights are packed.
  if (ggml::ggml_backend_dev_count() != 1 || !cpu_device()) return "it has another back end, such as BLAS or a GPU's";
  return has_our_layouts() ? nullptr : "its structures are laid out differently";
}

// `on_use` may be null. The same thread must close the hook.
EXPORTED void nightmill_open_hook(const char* const* packed_names, int count, int threads, OnUse on_use) {
  hook_mutex.lock();
  ggml::Device* device = cpu_device();
  hook = {Names(packed_names, packed_names + count), threads, on_use, *device};
  device->init_backend = init_backend;
  device->supports_op = supports_op;
}

EXPORTED void nightmill_close_hook() {
  *cpu_device() = hook.original;
  hook.packed.clear();
  hook_mutex.unlock();
}

// Until it is called with null, every graph runs on one thread and reports the times of its tasks.
EXPORTED void nightmill_time_tasks(Schedule::OnTime callback) { on_time = callback; }

// Packs a matrix, or its first rows, in place.
EXPORTED bool nightmill_pack(ggml::Type type, uint8_t* data, int64_t columns, int64_t rows) {
  return pack_matrix(type, data, columns, rows);
}

}  // namespace nightmill
