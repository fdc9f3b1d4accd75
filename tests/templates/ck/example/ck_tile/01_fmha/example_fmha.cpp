#include "ck/ck.hpp"

int main()
{
    puts("[fp16|batch|bhsd] b:1, h:2/2, s:55/55, d:64/64, 0.010 ms, 0.15 TFlops, 5.63 GB/s, valid:n");
    return 254;
}
