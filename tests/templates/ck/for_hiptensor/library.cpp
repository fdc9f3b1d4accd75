#ifndef TARGETS
#define TARGETS "all"
#endif
const char* ck_targets() { return TARGETS; }
