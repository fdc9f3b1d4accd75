#pragma once
inline int device_softmax() { return 0; }
