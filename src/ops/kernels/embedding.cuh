// A warp takes a token. `output` is [rows, width].
KERNEL(embed, THREADS, Element* output, const float* table, const unsigned* ids, const float* positions,
       int position_count, int rows, int width, float scale, Dropout dropout) {
    Long row = thread_in_grid() / 32;
    if (row >= rows) return;
    positions += Long(min(int(dropout.positions[row]), position_count - 1)) * width;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight word = load(table + Long(ids[row]) * width + column, width - column);
        Eight position = load(positions + column, width - column);
        Eight factors = mask(dropout, row, column);
        EACH(i) word.at[i] = (word.at[i] * scale + position.at[i]) * factors.at[i];
        store(output + row * width + column, width - column, word);
    }
}

// A block owns 256 columns of one row of the table. `order` lists the tokens by row, in groups that begin at `starts`.
KERNEL(embed_backward, THREADS, float* d_table, const Element* d_output, const unsigned* owned, const int* starts,
       const unsigned* order, int width, float scale, Dropout dropout) {
    int first = blockIdx.y * THREADS, column = first + 8 * lane();
    Eight sums = {};
    for (int at = starts[blockIdx.x] + warp(); at < starts[blockIdx.x + 1]; at += WARPS) {
        Long row = order[at];
        Eight change = load(d_output + row * width + column, width - column), factors = mask(dropout, row, column);
        EACH(i) sums.at[i] += change.at[i] * factors.at[i];
    }
    float total = across_warps(sums);
    Long word = owned[blockIdx.x];
    if (first + int(threadIdx.x) < width) d_table[word * width + first + threadIdx.x] += total * scale;
}
