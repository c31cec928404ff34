// Non-local means. With OpenMP on, the picture gets speckles. What am I doing wrong?
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <vector>
#include <omp.h>
#include "image_io.h"

using namespace std;
typedef vector<vector<unsigned char>> Image;

static int mirror(int i, int n)
{
    while (i < 0 || i >= n) i = i < 0 ? -i - 1 : 2 * n - i - 1;
    return i;
}

float patchDistance(const Image& img, int y, int x, int v, int u, int radius)
{
    int h = img.size(), w = img[0].size();
    float sum = 0;
    for (int j = -radius; j <= radius; j++)
        for (int i = -radius; i <= radius; i++) {
            float d = img[mirror(y + j, h)][mirror(x + i, w)] - img[mirror(v + j, h)][mirror(u + i, w)];
            sum += d * d;
        }
    return sum / (255.0f * 255.0f);
}

Image denoise(const Image& img, int search, int radius, float sigma)
{
    int h = img.size(), w = img[0].size();
    Image result(h, vector<unsigned char>(w));
    vector<float> weights;
    weights.resize((2 * search + 1) * (2 * search + 1));
    omp_set_num_threads(8);
    #pragma omp parallel for
    for (int y = 0; y < h; y++) {
        for (int x = 0; x < w; x++) {
            int n = 0;
            for (int v = y - search; v <= y + search; v++)
                for (int u = x - search; u <= x + search; u++)
                    weights[n++] = exp(-patchDistance(img, y, x, v, u, radius) / (2 * sigma * sigma));
            float total = 0, value = 0;
            n = 0;
            for (int v = y - search; v <= y + search; v++)
                for (int u = x - search; u <= x + search; u++) {
                    total += weights[n];
                    value += weights[n++] * img[mirror(v, h)][mirror(u, w)];
                }
            result[y][x] = value / total + 0.5f;
        }
    }
    return result;
}

int main(int argc, char** argv)
{
    Image img = io::read(argv[1]);
    auto start = chrono::steady_clock::now();
    Image result = denoise(img, 10, 3, 0.3f);
    cout << chrono::duration<double>(chrono::steady_clock::now() - start).count() << " s" << endl;
    io::write("out.png", result);
}

// kernelscope: nlm
// call: run(image, out, window / 2, patch / 2, sigma)
void run(const Image& in, Image& out, int s, int r, float h) { out = denoise(in, s, r, h); }
