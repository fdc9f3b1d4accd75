#pragma once
inline int device_gemm() { return 0; }
