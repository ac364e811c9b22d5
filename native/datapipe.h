/* Reads the frames that `datapipe pipe` writes. One header, for C99 and C++, on little-endian machines.
 *
 *     dp_reader reader;
 *     int status = dp_open(&reader, stdin);
 *     while (status == DP_OK && (status = dp_next(&reader)) == DP_OK)
 *         train(&reader.batch);
 *     dp_close(&reader);
 *     if (status != DP_END)
 *         fprintf(stderr, "%s\n", dp_message(status));
 *
 * SPDX-License-Identifier: GPL-3.0-or-later
 */
#ifndef DATAPIPE_H
#define DATAPIPE_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DP_VERSION 1 /* The latest layout that this header reads. */

enum {
    DP_OK = 0,
    DP_END = 1, /* The stream ended as it should. */
    DP_SHORT = -1,
    DP_FOREIGN = -2,
    DP_LATER_VERSION = -3,
    DP_DAMAGED = -4,
    DP_NO_MEMORY = -5,
    DP_READ_FAILED = -6
};

/* Indices that are read at once. They stay in the cache, and each read wakes the writer. */
#define DP_STRETCH_ (1 << 17)

/* The arrays are the reader's. They last until the next dp_next or dp_close. */
typedef struct {
    uint32_t rows;
    int32_t *white, *black; /* rows * width active inputs, each row padded with -1. */
    float *score;           /* For the mover; NaN where there is none. */
    float *result;          /* -1, 0 or 1 for the mover; NaN where there is none. */
    float *weight;          /* 1 unless the match weighs. */
    uint8_t *piece_count;
    uint8_t *white_to_move;
} dp_batch;

typedef struct {
    char features[100]; /* The feature set's name. */
    uint32_t inputs;    /* Every index is below this. */
    uint32_t width;
    uint32_t batch_size; /* No batch has more rows. */
    dp_batch batch;

    /* The rest is private. */
    FILE *file;
    uint32_t index_bytes;
    uint16_t *counts;
    void *stretch;
    size_t capacity; /* In rows. */
    int status;
} dp_reader;

static inline const char *dp_message(int status) {
    switch (status) {
    case DP_OK: return "no error";
    case DP_END: return "the stream has ended";
    case DP_SHORT: return "the stream is cut short: its writer failed or was stopped";
    case DP_FOREIGN: return "this is not the output of datapipe pipe";
    case DP_LATER_VERSION: return "the stream is from a later version of datapipe; use that version's datapipe.h";
    case DP_DAMAGED: return "the stream is damaged";
    case DP_NO_MEMORY: return "there is not enough memory for a batch";
    case DP_READ_FAILED: return "reading failed; errno says why";
    default: return "unknown status";
    }
}

static inline int dp_read_(dp_reader *reader, void *to, size_t bytes) {
    if (fread(to, 1, bytes, reader->file) == bytes)
        return DP_OK;
    return ferror(reader->file) ? DP_READ_FAILED : DP_SHORT;
}

static inline int dp_read_opening_(dp_reader *reader) {
    char magic[8];
    uint32_t version, sizes[4];
    int status;
    if (memcmp(magic, "DATAPIPE", fread(magic, 1, sizeof magic, reader->file)) != 0)
        return DP_FOREIGN;
    if ((status = dp_read_(reader, &version, sizeof version)) != DP_OK)
        return status;
    if (version != DP_VERSION)
        return version > DP_VERSION ? DP_LATER_VERSION : DP_DAMAGED;
    if ((status = dp_read_(reader, sizes, sizeof sizes)) != DP_OK ||
        (status = dp_read_(reader, reader->features, sizeof reader->features)) != DP_OK)
        return status;
    reader->inputs = sizes[0];
    reader->width = sizes[1];
    reader->index_bytes = sizes[2];
    reader->batch_size = sizes[3];
    if (reader->inputs < 1 || reader->inputs > 1u << 30 || reader->width < 1 || reader->width > 4096 ||
        reader->width % 32 != 0 ||
        reader->index_bytes != (reader->inputs <= 1u << 15 ? 2u : 4u) || reader->batch_size < 1 ||
        reader->batch_size > 1u << 24 || reader->features[sizeof reader->features - 1] != '\0')
        return DP_DAMAGED;
    reader->stretch = malloc((size_t)(DP_STRETCH_ + 32) * reader->index_bytes);
    return reader->stretch ? DP_OK : DP_NO_MEMORY;
}

/* For each type of index: a test of `size` of them, which a trainer will use as addresses, and the padding of one list
 * out to the width. Both take 32 at a time, since loops of a fixed length get vectorised, and so read up to 31 more. */
#if defined(__clang__) || __GNUC__ >= 8
#define DP_UNROLLED_ _Pragma("GCC unroll 8")
#else
#define DP_UNROLLED_
#endif
#define DP_EIGHT_(x) x, x, x, x, x, x, x, x
#define DP_DEFINE_(test, pad, type, unsigned_type)                                                                     \
    static inline int test(const type *from, size_t size, uint32_t inputs) {                                           \
        const unsigned_type highest = (unsigned_type)(inputs - 1);                                                     \
        unsigned_type wrong[32] = {0}, any = 0;                                                                        \
        size_t at, lane;                                                                                               \
        for (at = 0; at < size; at += 32)                                                                              \
            DP_UNROLLED_ for (lane = 0; lane < 32; lane++)                                                             \
                wrong[lane] |= (unsigned_type)((unsigned_type)from[at + lane] > highest);                              \
        for (lane = 0; lane < 32; lane++)                                                                              \
            any |= wrong[lane];                                                                                        \
        return !any;                                                                                                   \
    }                                                                                                                  \
    static inline void pad(const type *from, int32_t count, int32_t *to, uint32_t width) {                             \
        static const type padding[64] = {DP_EIGHT_(0),  DP_EIGHT_(0),  DP_EIGHT_(0),  DP_EIGHT_(0),                    \
                                         DP_EIGHT_(-1), DP_EIGHT_(-1), DP_EIGHT_(-1), DP_EIGHT_(-1)};                  \
        type padded[32];                                                                                               \
        uint32_t at, lane;                                                                                             \
        for (at = 0; at < width; at += 32, count -= 32, to += 32) {                                                    \
            const type *block = count > 0 ? from + at : from;                                                          \
            const type *mask = padding + 32 - (count < 0 ? 0 : count > 32 ? 32 : count);                               \
            DP_UNROLLED_ for (lane = 0; lane < 32; lane++)                                                             \
                padded[lane] = (type)(block[lane] | mask[lane]);                                                       \
            DP_UNROLLED_ for (lane = 0; lane < 32; lane++)                                                             \
                to[lane] = padded[lane];                                                                               \
        }                                                                                                              \
    }
DP_DEFINE_(dp_sound16_, dp_pad16_, int16_t, uint16_t)
DP_DEFINE_(dp_sound32_, dp_pad32_, int32_t, uint32_t)

static inline int dp_read_indices_(dp_reader *reader, size_t rows) {
    void *const from = reader->stretch;
    const uint32_t width = reader->width;
    const int narrow = reader->index_bytes == 2;
    const int16_t *const from16 = (const int16_t *)from;
    const int32_t *const from32 = (const int32_t *)from;
    size_t row = 0;
    while (row < rows) {
        size_t stop, side, at = 0, size = 0;
        int status;
        for (stop = row; stop < rows && size + 2u * reader->counts[stop] <= (size_t)DP_STRETCH_; stop++)
            size += 2u * reader->counts[stop];
        if ((status = dp_read_(reader, from, size * reader->index_bytes)) != DP_OK)
            return status;
        memset((char *)from + size * reader->index_bytes, 0, 32 * reader->index_bytes);
        if (!(narrow ? dp_sound16_(from16, size, reader->inputs) : dp_sound32_(from32, size, reader->inputs)))
            return DP_DAMAGED;
        for (; row < stop; row++)
            for (side = 0; side < 2; side++, at += reader->counts[row]) {
                int32_t *to = (side ? reader->batch.black : reader->batch.white) + row * width;
                if (narrow)
                    dp_pad16_(from16 + at, reader->counts[row], to, width);
                else
                    dp_pad32_(from32 + at, reader->counts[row], to, width);
            }
    }
    return DP_OK;
}

static inline int dp_read_frame_(dp_reader *reader) {
    dp_batch *batch = &reader->batch;
    const size_t label_bytes = 3 * sizeof(float) + 4, row_bytes = 2 * sizeof(int32_t) * reader->width + label_bytes;
    struct { char tag[4]; uint32_t rows; } head;
    size_t rows, row;
    int status = dp_read_(reader, &head, sizeof head);
    if (status != DP_OK)
        return status;
    rows = head.rows;
    if (memcmp(head.tag, "DONE", 4) == 0 && rows == 0)
        return DP_END;
    if (memcmp(head.tag, "ROWS", 4) != 0 || rows < 1 || rows > reader->batch_size)
        return DP_DAMAGED;
    if (rows > reader->capacity) {
        free(batch->white);
        batch->white = (int32_t *)calloc(rows, row_bytes);
        if (!batch->white)
            return DP_NO_MEMORY;
        reader->capacity = rows;
    }
    batch->black = batch->white + rows * reader->width;
    batch->score = (float *)(batch->black + rows * reader->width);
    batch->result = batch->score + rows;
    batch->weight = batch->result + rows;
    reader->counts = (uint16_t *)(batch->weight + rows);
    batch->piece_count = (uint8_t *)(reader->counts + rows);
    batch->white_to_move = batch->piece_count + rows;
    if ((status = dp_read_(reader, batch->score, rows * label_bytes)) != DP_OK)
        return status;
    for (row = 0; row < rows; row++)
        if (reader->counts[row] > reader->width || batch->piece_count[row] > 32 || batch->white_to_move[row] > 1)
            return DP_DAMAGED;
    if ((status = dp_read_indices_(reader, rows)) != DP_OK)
        return status;
    batch->rows = head.rows;
    return DP_OK;
}

/* Read what opens the stream. The file is in binary mode and stays the caller's. Call dp_close whatever the status. */
static inline int dp_open(dp_reader *reader, FILE *file) {
    memset(reader, 0, sizeof *reader);
    reader->file = file;
    return reader->status = dp_read_opening_(reader);
}

/* Fill reader->batch. After any status but DP_OK it has no rows, and later calls give that status again. */
static inline int dp_next(dp_reader *reader) {
    reader->batch.rows = 0;
    if (reader->status == DP_OK)
        reader->status = dp_read_frame_(reader);
    return reader->status;
}

static inline void dp_close(dp_reader *reader) {
    free(reader->batch.white);
    free(reader->stretch);
    reader->stretch = NULL;
    memset(&reader->batch, 0, sizeof reader->batch);
    reader->status = DP_END;
}

#endif
