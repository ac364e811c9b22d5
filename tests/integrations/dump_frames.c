/* Writes the header's fields as a line and then every batch's arrays. The exit status is 10 - the last status. */
#include "datapipe.h"

int main(void) {
    dp_reader reader;
    const dp_batch *batch = &reader.batch;
    int status = dp_open(&reader, stdin);
    if (status == DP_OK)
        printf("%s %u %u %u\n", reader.features, reader.inputs, reader.width, reader.batch_size);
    while ((status = dp_next(&reader)) == DP_OK) {
        fwrite(batch->white, sizeof(int32_t) * reader.width, batch->rows, stdout);
        fwrite(batch->black, sizeof(int32_t) * reader.width, batch->rows, stdout);
        fwrite(batch->score, sizeof(float), batch->rows, stdout);
        fwrite(batch->result, sizeof(float), batch->rows, stdout);
        fwrite(batch->weight, sizeof(float), batch->rows, stdout);
        fwrite(batch->piece_count, 1, batch->rows, stdout);
        fwrite(batch->white_to_move, 1, batch->rows, stdout);
    }
    if (batch->rows != 0 || dp_next(&reader) != status)
        abort();
    dp_close(&reader);
    return 10 - status;
}
