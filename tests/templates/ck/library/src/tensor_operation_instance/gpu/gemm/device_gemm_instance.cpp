#include "ck/ck.hpp"
#include "ck/tensor_operation/gpu/device/impl/device_gemm_impl.hpp"

int gemm() { return device_gemm(); }
