// Embeddings of words and positions, with their dropout.

// Writes `dropout(words[id] · scale + positions[position])`. A warp takes a token.
//
//   output     [rows, width]
//   words      [vocabulary, width]
//   ids        [rows]
//   positions  [position_count, width], whose last row also serves all later positions, or null
KERNEL(embed, THREADS, 3, Element* output, const float* words, const unsigned* ids,
       const float* positions, int position_count, int rows, int width, float scale,
       Dropout dropout) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    int position_row = min(int(dropout.positions[row]), position_count - 1);
    Long position_offset = Long(position_row) * width;

    EACH_EIGHT_OF_ROW(column, width) {
        int count = width - column;
        Eight word = load(words + Long(ids[row]) * width + column, count);
        Eight position = load(positions + position_offset + column, positions ? count : 0);
        Eight factors = mask(dropout, row, column);
        Eight embedding;
        EACH(i) {
            embedding.at[i] = (word.at[i] * scale + position.at[i]) * factors.at[i];
        }
        store(output + row * width + column, count, embedding);
    }
}

// Adds each token's gradient to the row of the table that the token looked up.
//
// The host groups the tokens by that row, and a block takes 256 columns of one group. So each sum
// has one owner, and needs no atomics. The grid is (groups, width / 256).
//
//   d_table     [rows of the table, width]
//   d_output    [tokens, width]
//   table_rows  [groups]: the row that each group looked up
//   starts      [groups + 1]: where each group begins in `tokens`, and where the last one ends
//   tokens      [tokens]: the rows of `d_output`, group by group
KERNEL(embed_backward, THREADS, 3, float* d_table, const Element* d_output, const unsigned* table_rows,
       const int* starts, const unsigned* tokens, int width, float scale, Dropout dropout) {
    unsigned group = blockIdx.x;
    int first_column = blockIdx.y * THREADS;
    int column = first_column + 8 * lane();

    // The warps take the group's tokens in turn.
    Eight sums = {};
    for (int index = starts[group] + warp(); index < starts[group + 1]; index += WARPS) {
        Long token = tokens[index];
        Eight gradient = load(d_output + token * width + column, width - column);
        multiply_by(gradient, mask(dropout, token, column));
        add_to(sums, gradient);
    }

    // From here on a thread has one column, and not eight.
    float total = across_warps(sums);
    Long table_row = table_rows[group];
    if (first_column + int(threadIdx.x) < width) {
        d_table[table_row * width + first_column + threadIdx.x] += total * scale;
    }
}
