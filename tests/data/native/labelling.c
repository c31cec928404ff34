/* kernelscope: label */
/* call: label_image(image, out, cols, rows, threshold) */

/* My labelling is no faster with more threads, according to my timer. Why? */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <omp.h>

#define THREADS 4
typedef unsigned char pixel;

static int step(const int *from, int *to, int width, int height)
{
    int changed = 0;
    #pragma omp parallel for num_threads(THREADS) reduction(|:changed)
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            int best = from[y * width + x];
            for (int j = y - 1; best && j <= y + 1; j++)
                for (int i = x - 1; i <= x + 1; i++)
                    if (j >= 0 && j < height && i >= 0 && i < width && from[j * width + i] > best)
                        best = from[j * width + i];
            changed |= best != from[y * width + x];
            to[y * width + x] = best;
        }
    return changed;
}

int label_image(const pixel *img, int *labels, int width, int height, double level)
{
    int passes = 1, *next = malloc(sizeof(int) * width * height);
    for (int i = 0; i < width * height; i++) labels[i] = img[i] > level ? i + 1 : 0;
    for (; step(labels, next, width, height); passes++)
        memcpy(labels, next, sizeof(int) * width * height);
    free(next);
    return passes;
}

int main(void)
{
    int width, height;
    FILE *file = fopen("coins.pgm", "rb");
    fscanf(file, "P5 %d %d 255 ", &width, &height);
    pixel *img = malloc(width * height);
    int *labels = malloc(sizeof(int) * width * height);
    fread(img, 1, width * height, file);
    clock_t start = clock();
    int passes = label_image(img, labels, width, height, 127);
    printf("%d passes, %f s\n", passes, (double)(clock() - start) / CLOCKS_PER_SEC);
    return 0;
}
