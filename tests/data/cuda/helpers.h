#pragma once
#include <cstdlib>
#include <iostream>
#include <string>

#define BOTH_SIDES __host__ __device__ inline
#define CHECK(call) check((call), __FILE__, __LINE__)

inline void check(cudaError_t status, const std::string& file, int line)
{
    if (status != cudaSuccess) {
        std::cerr << file << ":" << line << ": " << cudaGetErrorString(status) << std::endl;
        std::exit(1);
    }
}

BOTH_SIDES int luma(int red, int green, int blue) { return (30 * red + 59 * green + 11 * blue) / 100; }
