// kernelscope: grey
// call: toGrey<3>(out, image, cols, rows)
// block: TILE x TILE
// call: toGreyFlat(out, image, rows * cols)
// block: 256
// grid: 5

#include <cstdint>
#include <iostream>
#include <vector>
#include <opencv2/opencv.hpp>
#include "helpers.h"
#include "stb_image_write.h"

#define TILE 16
using namespace std;
using namespace cv;

static vector<float> timings;

struct Stopwatch {
    cudaEvent_t start, stop;
    Stopwatch() { cudaEventCreate(&start); }
};

struct Pixel {
    uint8_t red, green, blue;
    __device__ int grey() const { return luma(red, green, blue); }
    void print() const { cout << int(red) << endl; }
};

template <int CHANNELS>
__global__ void toGrey(std::uint8_t* grey, const uint8_t* __restrict__ rgb, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const uint8_t* p = rgb + CHANNELS * (y * width + x);
    grey[y * width + x] = std::min(luma(p[0], p[1], p[2]), UCHAR_MAX);
}

__global__ void __launch_bounds__(256) toGreyFlat(uint8_t grey[], const Pixel* pixels, size_t count)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        grey[i] = pixels[i].grey();
}

int main(int argc, char** argv)
{
    Mat picture = imread(argv[1]);
    uint8_t *rgb, *grey;
    CHECK(cudaMalloc(&rgb, picture.total() * 3));
    CHECK(cudaMalloc(&grey, picture.total()));
    dim3 block(TILE, TILE), grid((picture.cols + 15) / 16, (picture.rows + 15) / 16);
#ifdef FLAT
    toGreyFlat<<<5, 256>>>(grey, (Pixel*)rgb, picture.total());
#else
    toGrey<3><<<grid, block>>>(grey, rgb, picture.cols, picture.rows);
#endif
    cout << "done }" << endl;
    return 0;
}
