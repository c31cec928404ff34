// kernelscope: sobel
// call: sobel(image, out, cols, rows)
#include <cmath>
#include <chrono>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

typedef unsigned char byte;
__constant__ int Gx[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};

void cpuSobel(const cv::Mat &in, cv::Mat &out);

__global__ void sobel(const byte *gray, float *edges, const int width, const int height)
{
    int x = threadIdx.x + blockIdx.x * blockDim.x;
    int y = threadIdx.y + blockIdx.y * blockDim.y;
    if (x < width && y < height) {
        float gx = 0, gy = 0;
        for (int dy = -1; dy <= 1; ++dy)
            for (int dx = -1; dx <= 1; ++dx) {
                int row = max(0, min(y + dy, height)), col = max(0, min(x + dx, width - 1));
                float p = gray[row * width + col];
                gx += p * Gx[dy + 1][dx + 1];
                gy += p * Gx[dx + 1][dy + 1];
            }
        edges[y * width + x] = std::sqrt(gx * gx + gy * gy);
    }
}

int main(int argc, char *argv[])
{
    cv::Mat img = cv::imread(argv[1], cv::IMREAD_GRAYSCALE);
    auto start = std::chrono::steady_clock::now();
    sobel<<<dim3(ceil(img.cols / 20.0), ceil(img.rows / 20.0)), dim3(20, 20)>>>(img.data, nullptr, img.cols, img.rows);
    return 0;
}
