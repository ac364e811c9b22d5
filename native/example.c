/* Counts what a trainer would get.
 *
 *     cc -O2 -o example native/example.c
 *     datapipe pipe data.binpack --epochs 1 | ./example
 */
#include "datapipe.h"

int main(void) {
    dp_reader reader;
    unsigned long long batches = 0, rows = 0, pieces = 0;
    int status = dp_open(&reader, stdin);
    while (status == DP_OK && (status = dp_next(&reader)) == DP_OK) {
        for (uint32_t row = 0; row < reader.batch.rows; row++)
            pieces += reader.batch.piece_count[row];
        rows += reader.batch.rows;
        batches++;
    }
    dp_close(&reader);
    if (status != DP_END) {
        fprintf(stderr, "example: %s\n", dp_message(status));
        return 1;
    }
    printf("%s: %llu batches, %llu rows, %llu pieces\n", reader.features, batches, rows, pieces);
    return 0;
}
