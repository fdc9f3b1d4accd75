#include "ck/tensor_operation/gpu/device/impl/device_gemm_impl.hpp"

int main() { return device_gemm(); }
