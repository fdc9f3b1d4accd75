#pragma once
extern "C" char* getenv(const char*);
extern "C" int puts(const char*);

int gemm();
int softmax();
