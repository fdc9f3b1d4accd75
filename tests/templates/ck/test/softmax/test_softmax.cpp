#include "ck/ck.hpp"

int main() { return softmax(); }
