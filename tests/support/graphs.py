"""Small ggml graphs over numpy arrays, computed by ggml's reference code or by our kernels."""

import contextlib
import ctypes
from ctypes import c_bool, c_float, c_int64, c_size_t, c_void_p

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

from worker.engine import log
from worker.engine.kernels import Weights, ggml_library

_TYPES = {np.float32: Type.F32, np.float16: Type.F16, np.int32: Type.I32, np.int64: Type.I64}


class _Options(ctypes.Structure):
    _fields_ = (("bytes", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("before_shape", c_void_p * 2),
        ("shape", c_int64 * 4),
        ("before_owner", ctypes.c_char * 184),
        ("owner", c_void_p),
        ("offset", c_size_t),
        ("data", c_void_p),
    )


def call(name, *arguments, result=c_void_p):
    function = ggml_library()[f"ggml_{name}"]
    function.restype = result
    kinds = {int: c_int64, Type: c_int64, float: c_float}
    value = function(*(kinds.get(type(one), lambda same: same)(one) for one in arguments))
    return c_void_p(value) if result is c_void_p else value


def quantize(values, kind):
    """As bytes, with the shape of `values` but for the last axis."""
    values = np.ascontiguousarray(values, np.float32)
    blocks = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    rows, columns = values.size // values.shape[-1], values.shape[-1]
    call("quantize_chunk", kind, c_void_p(values.ctypes.data), c_void_p(blocks.ctypes.data), 0, rows, columns, None)
    return blocks


class Graph:
    """Each tensor has memory of its own, so that a sanitizer sees any step outside it."""

    def __init__(self, kernels=None, threads=1):
        log.start()
        self.nodes_run = 0
        self._kernels, self._threads = kernels, threads
        self._context = call("init", _Options(2**20, None, True))
        self._arrays, self._packed = {}, []

    def tensor(self, array, kind=None):
        """Shapes are numpy's, so ggml has their axes the other way round."""
        shape = gguf.quant_shape_from_byte_shape(array.shape, kind) if kind else array.shape
        tensor = self.new_tensor(kind or _TYPES[array.dtype.type], len(shape), (c_int64 * 4)(*shape[::-1]))
        self._give_memory(tensor, np.array(array, order="C"))
        return tensor

    def weights(self, blocks, kind):
        name = f"weights {len(self._arrays)}"
        if self._kernels:
            rows, columns = gguf.quant_shape_from_byte_shape(blocks.shape, kind)[-2:]
            matrices = [bytearray(matrix.tobytes()) for matrix in blocks.reshape(-1, *blocks.shape[-2:])]
            for matrix in matrices:
                self._kernels.pack(Weights(name, kind, columns, rows, len(matrices)), matrix, rows)
            blocks = np.frombuffer(b"".join(matrices), np.uint8).reshape(blocks.shape)
            self._packed.append(name)
        return call("set_name", self.tensor(blocks, kind), name.encode())

    def __getattr__(self, operation):
        return lambda *arguments: call(operation, self._context, *arguments)

    def compute(self, *outputs):
        """The last output, with four axes."""
        graph = self.new_graph()
        for output in outputs:
            call("build_forward_expand", graph, output)
        for number in range(call("graph_n_nodes", graph, result=ctypes.c_int)):
            node = call("graph_node", graph, number)
            fields = _Tensor.from_address(node.value)
            if fields.owner:
                fields.data = _Tensor.from_address(fields.owner).data + fields.offset
            else:
                self._give_memory(node, np.full(tuple(fields.shape)[::-1], np.nan, np.float32))
        with self._kernels.hook(self._packed, self._threads) if self._kernels else contextlib.nullcontext():
            backend = call("backend_init_by_type", 0, None)
        count = ctypes.CFUNCTYPE(c_bool, c_void_p)(self._count_node)
        call("backend_cpu_set_abort_callback", backend, count, None)
        call("backend_cpu_set_n_threads", backend, self._threads)
        call("backend_cpu_set_use_ref", backend, int(not self._kernels))
        status = call("backend_graph_compute", backend, graph, result=ctypes.c_int)
        call("backend_free", backend)
        call("free", self._context)
        if status:
            raise RuntimeError(log.reason())
        return self._arrays[outputs[-1].value]

    def was_computed(self, node):
        """A node that is fused away is never written."""
        return not np.isnan(self._arrays[node.value]).all()

    def _count_node(self, _data):
        self.nodes_run += 1
        return False

    def _give_memory(self, tensor, array):
        self._arrays[tensor.value] = array
        _Tensor.from_address(tensor.value).data = array.ctypes.data
